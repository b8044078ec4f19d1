"""Which figures a report has, what is in each, and their captions."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from fontTools.subset import Options
from matplotlib.figure import Figure

from rlx.reporting.aggregate import Aggregate
from rlx.reporting.analysis import Analysis
from rlx.reporting.cross_play import CrossPlay
from rlx.reporting.plots import Bands, Bar, Matrix, Plotter
from rlx.reporting.sections import Section, TaskCurves
from rlx.reporting.styles import MOST_METHODS, RC, styles_of
from rlx.reporting.tables import STATISTICS
from rlx.util.processes import shared_out

OVERVIEW, CROSS_PLAY = "overview", "cross-play"
SCALES = {
    "references": "Scores are normalised by each env's reference scores.",
    "min-max": "In each env, scores are scaled from 0 to 1 between the worst value that a run "
    "logged and the best final score.",
    "none": "Scores are not normalised.",
}


class Drawn(NamedTuple):
    kind: str
    subject: str  # with the kind, it gives the file's name
    caption: str
    figure: Figure


@dataclass(frozen=True)
class Drawing:
    place: tuple[str, str]  # on the page
    kind: str
    subject: str
    caption: str
    pdf: bytes
    svg: bytes


Job = tuple[tuple[str, str], Callable[[], Iterator[Drawn]]]


def draw(analysis: Analysis, width: float) -> list[Drawing]:
    saved = shared_out(_saved, jobs(analysis, width), least=1)
    return [drawing for drawings in saved for drawing in drawings]


def jobs(analysis: Analysis, width: float) -> list[Job]:
    """Each draws some figures, and can do so in another process."""
    by_env, labels = analysis.by_env, [group.label for group in analysis.groups]
    of_envs = {env: _best(sections[:1]) for env, sections in by_env.items()}
    first = analysis.metrics[0]
    overall = _best(
        [each for each in analysis.aggregates if each.metric == first]
        + [each for each in analysis.sections if each.metric == first]
    )
    of_aggregates = [_best([each]) for each in analysis.aggregates]
    shown = {group for some in (overall, *of_envs.values(), *of_aggregates) for group in some}
    plotter = Plotter(width, analysis.names, styles_of([x for x in labels if x in shown]))

    found: list[Job] = []
    for metric in analysis.metrics:
        subject, place = metric.name * (metric != first), (OVERVIEW, "")
        if len(sections := [each for each in analysis.sections if each.metric == metric]) > 1:
            found.append((place, partial(_grid, plotter, sections, overall, subject)))
        for each, groups in zip(analysis.aggregates, of_aggregates, strict=True):
            if each.metric == metric:
                found.append((place, partial(_aggregate, plotter, each, groups, subject)))
    for env, sections in by_env.items():
        found.append((("env", env), partial(_env, plotter, sections, of_envs[env])))
    for table in analysis.cross_play:
        found.append(((CROSS_PLAY, table.env), partial(_cross_play, plotter, table)))
    return found


def _saved(job: Job) -> list[Drawing]:
    (place, drawn), drawings = job, []
    with mpl.rc_context(RC), _without_layout_tables(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for kind, subject, caption, figure in drawn():
            figure.savefig(pdf := io.BytesIO(), format="pdf")
            figure.savefig(svg := io.BytesIO(), format="svg")
            drawings.append(Drawing(place, kind, subject, caption, pdf.getvalue(), svg.getvalue()))
    return drawings


@contextmanager
def _without_layout_tables() -> Iterator[None]:
    """A PDF has its glyphs placed already, and subsetting these is half of its time."""
    usual = Options().drop_tables
    Options._drop_tables_default = [*usual, "GDEF", "GPOS", "GSUB", "MATH", "kern"]
    try:
        yield
    finally:
        Options._drop_tables_default = usual


def _best(sections: Sequence[Section]) -> list[str]:
    """As many groups as a figure can show: those in the most sections, with the best ranks."""
    ranks: dict[str, list[int]] = {}
    for section in sections:
        for rank, row in enumerate(section.rows):
            ranks.setdefault(row.group, []).append(rank)
    return sorted(ranks, key=lambda group: (-len(ranks[group]), sum(ranks[group])))[:MOST_METHODS]


def _grid(
    plotter: Plotter, sections: list[Section], groups: list[str], subject: str
) -> Iterator[Drawn]:
    if not (drawn := [section for section in sections if _has_curves(section, groups)]):
        return
    short, metrics = plotter.names.short, list(dict.fromkeys(x.curve_metric for x in drawn))
    metric = drawn[0].metric.name if len(metrics) > 1 else metrics[0]
    titles = [short(x.env) + " (training)" * (x.curve_metric != metric) for x in drawn]
    panels = [_bands(section, groups) for section in drawn]
    figure = plotter.curves(panels, drawn[0].axis, titles=titles, ylabel=short(metric))
    caption = f"The mean of {' or '.join(metrics)} over seeds, with its 95% interval."
    yield Drawn("grid", subject, caption + _holding(drawn) + _some(sections, groups), figure)


def _aggregate(
    plotter: Plotter, section: Aggregate, groups: list[str], subject: str
) -> Iterator[Drawn]:
    rows, short = section.rows[: len(groups)], plotter.names.short
    prefix = "normalised " * (section.scale != "none")
    score, note = prefix + short(section.metric.name), f" {SCALES[section.scale]}"
    note += _some([section], groups)
    if _has_curves(section, groups):
        ylabel = f"IQM of {prefix}{short(section.curve_metric)}"
        figure = plotter.curves([_bands(section, groups)], section.axis, ylabel=ylabel)
        caption = f"The IQM of {section.curve_metric} over all runs, with its 95% interval."
        yield Drawn("aggregate", subject, caption + _holding([section]) + note, figure)

    side, sign = ("above", ">") if section.metric.sign > 0 else ("below", "<")
    figure = plotter.profiles(
        {row.group: row.profile for row in rows},
        xlabel=f"{score} \N{GREEK SMALL LETTER TAU}",
        ylabel=f"fraction of runs {sign} \N{GREEK SMALL LETTER TAU}",
    )
    caption = f"Performance profiles: the fraction of runs {side} each score, with 95% intervals."
    yield Drawn("profiles", subject, caption + note, figure)

    panels = [{row.group: Bar(row.estimates[name]) for row in rows} for name in STATISTICS]
    figure = plotter.intervals(groups, panels, titles=list(STATISTICS.values()), xlabel=score)
    caption = f"The final {section.metric.name} over all envs, with 95% intervals."
    yield Drawn("intervals", f"{section.env} {subject}", caption + note, figure)


def _env(plotter: Plotter, sections: list[Section], groups: list[str]) -> Iterator[Drawn]:
    """With a panel for each metric."""
    short, env, some = plotter.names.short, sections[0].env, _some(sections, groups)
    if drawn := [section for section in sections if _has_curves(section, groups)]:
        metrics = [section.curve_metric for section in drawn]
        labels = _labels(short(env), list(map(short, metrics)), "ylabel")
        figure = plotter.curves([_bands(x, groups) for x in drawn], drawn[0].axis, **labels)
        caption = f"The mean of {' and '.join(metrics)} over seeds, with its 95% interval."
        yield Drawn("curves", env, caption + _holding(drawn) + some, figure)

    panels = [
        {row.group: Bar(row.estimates["iqm"], row.scores[0].tolist()) for row in section.rows}
        for section in sections
    ]
    labels = _labels(short(env), [short(section.metric.name) for section in sections], "xlabel")
    caption = "The interquartile mean with its 95% interval. A dot is a seed."
    yield Drawn("intervals", env, caption + some, plotter.intervals(groups, panels, **labels))

    rows = sections[0].rows[: len(groups)]
    if tasks := {row.group: row.tasks for row in rows if row.tasks}:
        caption = "Each task's mean score over seeds, with its 95% interval."
        caption += " Grey: its training." * (sections[0].axis == "step")
        yield Drawn("tasks", env, caption + some, _task_curves(plotter, tasks, sections[0]))
        caption = "The mean score in each task (columns), before training and after each task."
        yield Drawn("matrix", env, caption + some, _task_matrices(plotter, tasks))


def _task_curves(plotter: Plotter, tasks: dict[str, TaskCurves], section: Section) -> Figure:
    names = list(dict.fromkeys(name for each in tasks.values() for name in each.curves))
    panels = [{group: each.curves.get(name) for group, each in tasks.items()} for name in names]
    sequence = next((each.mean for each in tasks.values() if len(each.mean.steps) > 2), None)
    stages = []
    if sequence and section.axis == "step":
        stages = list(zip(sequence.order, pairwise(sequence.steps), strict=False))
    spans = [[span for trained, span in stages if trained == name] for name in names]
    return plotter.curves(panels, section.axis, spans, titles=names, ylabel="return")


def _task_matrices(plotter: Plotter, tasks: dict[str, TaskCurves]) -> Figure:
    """A cell's shade is its place between the lowest and highest score of its task."""
    scores: dict[str, list[float]] = {}
    for each in tasks.values():
        for name, column in zip(each.mean.order, np.transpose(each.mean.matrix), strict=True):
            scores.setdefault(name, []).extend(column)
    matrices = []
    for group, each in tasks.items():
        order, values = each.mean.order, np.array(each.mean.matrix)
        stages = len(each.mean.steps) - 1
        lows, spans = (np.array([pick(scores[x]) for x in order]) for pick in (np.min, np.ptp))
        trained = order[:stages] if stages >= min(len(order), 2) else ["all"]
        rows = ["before", *(f"after {name}" for name in trained)][: stages + 1]
        shades = (values - lows) / np.maximum(spans, 1e-12)
        matrices.append(Matrix(plotter.names.short(group), rows, list(order), values, shades))
    return plotter.matrices(matrices)


def _cross_play(plotter: Plotter, table: CrossPlay) -> Iterator[Drawn]:
    values = np.array([[each["return_mean"] for each in row] for row in table.results])
    numbers = [str(number + 1) for number in range(len(values))]
    rows = [f"{n}: {entrant.name}" for n, entrant in zip(numbers, table.entrants, strict=True)]
    shades = (values - values.min()) / max(np.ptp(values), 1e-12)
    matrix = Matrix(plotter.names.short(table.env), rows, numbers, values, shades)
    figure = plotter.matrices([matrix], xlabel="opponent" if table.is_game else "partner")
    yield Drawn("cross_play", table.env, table.caption, figure)


def _labels(env: str, metrics: list[str], axis_label: str) -> dict[str, Any]:
    """One metric names an axis, and several name their panels."""
    if len(metrics) == 1:
        return {"titles": [env], axis_label: metrics[0]}
    return {"heading": env, "titles": metrics}


def _bands(section: Section, groups: list[str]) -> Bands:
    return {row.group: row.curve for row in section.rows if row.group in groups}


def _has_curves(section: Section, groups: list[str]) -> bool:
    return any(band and len(band.x) > 1 for band in _bands(section, groups).values())


def _holding(sections: Sequence[Section]) -> str:
    if sections[0].axis == "seconds":
        return " A run that has ended holds its last value until its method's slowest run ends."
    stopped = any(row.stopped for section in sections for row in section.rows)
    return " A run that stopped early holds its last value." * stopped


def _some(sections: Sequence[Section], groups: list[str]) -> str:
    has_more = any(row.group not in groups for section in sections for row in section.rows)
    return f" The best {len(groups)} settings are shown." * has_more
