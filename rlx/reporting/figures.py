"""A report's figures, sized for a paper's column."""

import io
import textwrap
import warnings
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import matplotlib as mpl
import numpy as np
from fontTools.subset import Options
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from rlx.reporting.analysis import AGGREGATE, Band, Report, Row, Section
from rlx.reporting.tables import STATISTICS
from rlx.util.processes import shared_out

# Okabe and Ito's, which stay apart for readers with any common colour blindness.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 9,
    "figure.titlesize": 9,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6e6e6",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a name is text, whatever dollar signs it holds
    "text.usetex": False,
}
CENTRED = {"ha": "center", "va": "center"}
WIDTH, LINE, CHARACTER, LABEL = 3.4, 0.16, 0.066, 44  # in inches, but for the label's characters

# A PDF has its glyphs placed already, and subsetting a font's layout tables is half of its time.
Options._drop_tables_default = [*Options().drop_tables, "GDEF", "GPOS", "GSUB", "MATH", "kern"]


@dataclass(frozen=True)
class Drawing:
    env: str
    kind: str
    caption: str
    pdf: bytes
    svg: bytes


def draw(report: Report) -> list[Drawing]:
    labels = [group.label for group in report.groups]
    drawn = shared_out(partial(_drawings, report.metric, labels), report.sections, least=1)
    return [drawing for drawings in drawn for drawing in drawings]


def _drawings(metric: str, labels: list[str], section: Section) -> list[Drawing]:
    rows, drawings = section.rows[: len(COLOURS)], []
    colours = _colours(labels, rows)
    some = f" The best {len(rows)} settings are shown." * (len(rows) < len(section.rows))
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        if any(row.curve and len(row.curve.steps) > 1 for row in rows):
            caption = f"The mean of {section.curve_metric} over seeds, with its 95% interval."
            caption += " A run that stopped early holds its last value." * any(
                r.stopped for r in rows
            )
            figure = _curves(section, rows, colours)
            drawings.append(_saved(figure, section.env, "curves", caption + some))
        if section.env == AGGREGATE:
            names, axis, caption = list(STATISTICS), "normalised score", "With 95% intervals."
        else:
            names, axis = ["iqm"], metric
            caption = "The interquartile mean with its 95% interval. A dot is a seed."
        figure = _intervals(section, rows, colours, names, axis)
        drawings.append(_saved(figure, section.env, "intervals", caption + some))
        if with_tasks := {c: row for c, row in zip(colours, rows, strict=True) if row.tasks}:
            caption = (
                "Each task's mean score over seeds, with its 95% interval. Grey: its training."
            )
            drawings.append(_saved(_task_curves(with_tasks), section.env, "tasks", caption + some))
            caption = "The mean score in each task (columns), before training and after each task."
            figure = _matrices(list(with_tasks.values()))
            drawings.append(_saved(figure, section.env, "matrix", caption + some))
        return drawings


def _colours(labels: list[str], rows: list[Row]) -> list[str]:
    """A setting keeps its colour from figure to figure, if there are enough colours."""
    if len(labels) > len(COLOURS):
        labels = [row.group for row in rows]
    return [COLOURS[labels.index(row.group)] for row in rows]


def _curves(section: Section, rows: list[Row], colours: list[str]) -> Figure:
    drawn = {colour: row for colour, row in zip(colours, rows, strict=True) if row.curve}
    figure, (axes,) = _with_legend(1, drawn)
    _bands(axes, {colour: row.curve for colour, row in drawn.items()})
    _entitle(figure, section.env)
    axes.set(ylabel=_wrapped(section.curve_metric))
    return figure


def _task_curves(rows: dict[str, Row]) -> Figure:
    """`rows` are by colour."""
    tasks = {colour: row.tasks for colour, row in rows.items() if row.tasks}
    names = list(dict.fromkeys(name for each in tasks.values() for name in each.curves))
    figure, panels = _with_legend(len(names), rows)
    for axes, name in zip(panels, names, strict=True):
        _bands(axes, {colour: each.curves.get(name) for colour, each in tasks.items()})
        for step in {step for each in tasks.values() for step in each.mean.steps[1:-1]}:
            axes.axvline(step, color="#999999", linewidth=0.6, linestyle="--")
        for mean in [each.mean for each in tasks.values() if len(each.mean.steps) > 2][:1]:
            for trained, span in zip(mean.order, pairwise(mean.steps), strict=False):
                if trained == name:
                    axes.axvspan(*span, color="#f0f0f0", zorder=0)
        axes.set(title=name)
    panels[0].set(ylabel="score")
    return figure


def _matrices(rows: list[Row]) -> Figure:
    """A cell's shade is its place between the lowest and highest score of its task."""
    means = [row.tasks.mean for row in rows if row.tasks]
    scores: dict[str, list[float]] = {}
    for mean in means:
        for name, column in zip(mean.order, np.transpose(mean.matrix), strict=True):
            scores.setdefault(name, []).extend(column)
    each, height = 0.55 * max(len(m.order) for m in means), 0.25 * max(len(m.steps) for m in means)
    figure, panels = _figure(len(rows), 1.1, 0.7, height, each=max(each, 1.7), gap=1.1)
    for axes, row, mean in zip(panels, rows, means, strict=True):
        lows, spans = ([pick(scores[name]) for name in mean.order] for pick in (np.min, np.ptp))
        shades = np.subtract(mean.matrix, lows) / np.maximum(spans, 1e-12)
        axes.pcolormesh(shades, cmap="Blues", vmin=0, vmax=1.8)
        for (y, x), score in np.ndenumerate(mean.matrix):
            axes.text(x + 0.5, y + 0.5, f"{score:.{0 if abs(score) >= 100 else 2}f}", **CENTRED)
        axes.set_xticks(np.arange(len(mean.order)) + 0.5, mean.order, rotation=30, ha="right")
        after = (
            [f"after {name[:10]}" for name in mean.order[: len(mean.steps) - 1]]
            if len(mean.steps) > min(len(mean.order), 2)
            else ["after all"]
        )
        axes.set_yticks(np.arange(len(mean.steps)) + 0.5, ["before", *after])
        axes.set_title(textwrap.fill(_wrapped(row.group), 30, max_lines=2), fontsize=7)
        axes.invert_yaxis()
    return figure


def _with_legend(panels: int, rows: dict[str, Row]) -> tuple[Figure, list[Any]]:
    labels = [_wrapped(row.group) for row in rows.values()]
    legend = LINE * sum(label.count("\n") + 1 for label in labels)
    figure, axes = _figure(panels, 0.62, 0.5 + legend, 1.8, gap=0.2 if panels == 1 else 0.5)
    lines = [Line2D([], [], color=colour, linewidth=1.2) for colour in rows]
    figure.legend(lines, labels, loc="lower center", frameon=False, labelspacing=0.3)
    return figure, axes


def _bands(axes: Any, curves: dict[str, Band | None]) -> None:
    for colour, curve in curves.items():
        if curve is not None:
            marker = "o" if len(curve.steps) == 1 else ""
            axes.plot(curve.steps, curve.mean, color=colour, linewidth=1.2, marker=marker)
            axes.fill_between(curve.steps, curve.low, curve.high, color=colour, alpha=0.18, lw=0)
    axes.set(xlabel="step")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.grid(axis="y")


def _intervals(
    section: Section, rows: list[Row], colours: list[str], names: list[str], axis: str
) -> Figure:
    labels = [_wrapped(row.group) for row in rows]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    height = len(rows) * (0.1 + LINE * max(label.count("\n") + 1 for label in labels))
    figure, panels = _figure(
        len(names), left=0.25 + CHARACTER * longest, bottom=0.45, height=height
    )
    places = range(len(rows))
    for axes, name in zip(panels, names, strict=True):
        estimates = [row.estimates[name] for row in rows]
        values = [estimate.value for estimate in estimates]
        lows = [e.value if e.low is None else e.low for e in estimates]
        highs = [e.value if e.high is None else e.high for e in estimates]
        axes.hlines(places, lows, highs, colors=colours, linewidth=9, alpha=0.55, capstyle="butt")
        axes.plot(values, places, "|", color="black", markersize=11)
        if section.env != AGGREGATE:
            dots = [(score, place) for place in places for score in rows[place].scores[0]]
            axes.plot(*zip(*dots, strict=True), ".", color="#333333", markersize=3)
        title = STATISTICS[name] if section.env == AGGREGATE else ""
        axes.set(title=title, xlabel=_wrapped(axis), ylim=(len(rows) - 0.5, -0.5), yticks=[])
        axes.grid(axis="x")
        axes.set_axisbelow(True)
    panels[0].set_yticks(places, labels)
    if section.env != AGGREGATE:
        _entitle(figure, section.env)
    return figure


def _figure(
    panels: int, left: float, bottom: float, height: float, each: float = 1.4, gap: float = 0.2
) -> tuple[Figure, list[Any]]:
    """With margins in inches, since a layout engine would take longer than all else together."""
    top, each = 0.4, max(WIDTH - left - 0.2, 2.2, each) if panels == 1 else each
    width, whole = left + panels * (each + gap), bottom + height + top
    figure = Figure((width, whole))
    axes = [
        figure.add_axes(
            ((left + n * (each + gap)) / width, bottom / whole, each / width, height / whole)
        )
        for n in range(panels)
    ]
    for panel in axes:
        panel.xaxis.set_major_locator(MaxNLocator(4))
    return figure, axes


def _entitle(figure: Figure, title: str) -> None:
    """Over the whole figure, since long labels may leave the axes too narrow for it."""
    figure.suptitle(_wrapped(title), y=figure.axes[0].get_position().y1 + 0.02, va="bottom")


def _saved(figure: Figure, env: str, kind: str, caption: str) -> Drawing:
    pdf, svg = io.BytesIO(), io.BytesIO()
    figure.savefig(pdf, format="pdf")
    figure.savefig(svg, format="svg")
    return Drawing(env, kind, caption, pdf.getvalue(), svg.getvalue())


def _wrapped(text: str) -> str:
    plain = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(plain, LABEL, max_lines=3, placeholder=" ...") or " "
