"""The three kinds of plot that a report has: curves, intervals and matrices."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from rlx.reporting.curves import Axis, Band
from rlx.reporting.names import Names
from rlx.reporting.sheet import LINE, Sheet, text_width, wrapped
from rlx.reporting.statistics import Estimate, Scores
from rlx.reporting.styles import SMALL, Style

Bands = Mapping[str, Band | None]
"""By group."""
CLOCK_UNITS = {"hours": 3600, "minutes": 60, "seconds": 1}
CELL = 0.36  # the least width of a matrix's cell that has a number in it, in inches


class Bar(NamedTuple):
    estimate: Estimate
    seeds: Sequence[float] = ()


class Matrix(NamedTuple):
    title: str
    rows: list[str]
    columns: list[str]
    values: Scores
    shades: Scores  # from 0 to 1


class Plotter(NamedTuple):
    """What all figures of a report share."""

    width: float
    names: Names
    styles: dict[str, Style]  # by group, in the legend's order

    def curves(
        self,
        panels: Sequence[Bands],
        axis: Axis,
        spans: Sequence[Sequence[tuple[int, int]]] = (),
        **labels: Any,
    ) -> Figure:
        """`spans` are each panel's ranges of steps to shade."""
        xlabel, unit = {"step": "steps", "progress": "fraction of training"}.get(axis, ""), 1
        if axis == "seconds":
            end = max((b.x[-1] for bands in panels for b in bands.values() if b), default=0)
            name = next((x for x, seconds in CLOCK_UNITS.items() if end >= 3 * seconds), "seconds")
            xlabel, unit = f"wall-clock time ({name})", CLOCK_UNITS[name]
        sheet = Sheet(self.width, len(panels), 1.5 if len(panels) == 4 and self.width < 4 else 1)
        for panel, bands in zip(sheet.panels, panels, strict=True):
            self._bands(panel, bands, unit, is_small=sheet.width / sheet.columns < 1.3)
            panel.set_xlim(left=0)
        for panel, own in zip(sheet.panels, spans, strict=False):
            for span in own:
                panel.axvspan(*span, color="#ececec", linewidth=0, zorder=0)
        sheet.number_axes("xy")
        return sheet.finished(xlabel=xlabel, legend=self._legend(panels), **labels)

    def profiles(self, bands: Bands, **labels: Any) -> Figure:
        sheet = Sheet(self.width, 1)
        self._bands(sheet.panels[0], bands, 1, is_small=False)
        sheet.panels[0].set(xmargin=0, ylim=(-0.03, 1.03))
        sheet.number_axes("xy")
        return sheet.finished(legend=self._legend([bands]), **labels)

    def intervals(
        self, groups: Sequence[str], panels: Sequence[Mapping[str, Bar]], **labels: Any
    ) -> Figure:
        sheet = Sheet(self.width, len(panels), self.width / 3.01)
        room = self.width * (0.45 if len(panels) == 1 else 0.3)
        names = [wrapped(self.names.short(group), room, SMALL) for group in groups]
        for panel, bars in zip(sheet.panels, panels, strict=True):
            for place, group in enumerate(groups):
                if group in bars:
                    _bar(panel, place, bars[group], self.styles[group]["color"])
            panel.set(ylim=(len(groups) - 0.5, -0.5), yticks=[], xmargin=0.08)
            panel.grid(axis="x")
        for panel in sheet.panels[:: sheet.columns]:
            panel.set_yticks(range(len(groups)), names)
        sheet.number_axes("x")
        each = 0.06 + LINE * max(name.count("\n") + 1 for name in names)
        return sheet.finished(height=0.1 + each * len(groups), **labels)

    def matrices(self, matrices: Sequence[Matrix], **labels: Any) -> Figure:
        """Cells that are too narrow for their numbers have only their shade."""
        rows = [[wrapped(x, 0.4 * self.width, SMALL) for x in each.rows] for each in matrices]
        columns = [[wrapped(x, 0.8, SMALL) for x in each.columns] for each in matrices]
        left = max(map(text_width, rows)) + 0.2
        count = max(map(len, columns))
        sheet = Sheet(self.width, len(matrices), min(left + CELL * count, self.width))
        cell = (self.width / sheet.columns - left) / count
        names_width = max(map(text_width, columns))
        upright = names_width < cell and not any("\n" in x for own in columns for x in own)
        for panel, matrix, *names in zip(sheet.panels, matrices, rows, columns, strict=True):
            # Only the lighter half of the colours, on which black text can be read.
            panel.pcolormesh(matrix.shades, cmap="Blues", vmin=0, vmax=1.6)
            for (y, x), value in np.ndenumerate(matrix.values) if cell >= 0.85 * CELL else ():
                decimals = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2
                text = f"{value:z.{decimals}f}".replace("-", "\N{MINUS SIGN}")
                panel.text(x + 0.5, y + 0.5, text, ha="center", va="center", fontsize=SMALL)
            panel.set_yticks(np.arange(len(names[0])) + 0.5, names[0])
            panel.set_xticks(np.arange(len(names[1])) + 0.5, names[1], rotation=90 * (not upright))
            panel.invert_yaxis()
        lines = max(name.count("\n") + 1 for own in rows for name in own)
        return sheet.finished(
            titles=[matrix.title for matrix in matrices],
            height=(0.07 + LINE * lines) * max(map(len, rows)),
            below=LINE if upright else names_width + 0.03,
            **labels,
        )

    def _bands(self, panel: Any, bands: Bands, unit: float, is_small: bool) -> None:
        drawn = [
            (band, style) for group, style in self.styles.items() if (band := bands.get(group))
        ]
        for number, (band, style) in enumerate(drawn):
            x, alpha = band.x / unit, 0.2 if len(drawn) <= 4 else 0.11
            # Each method's markers are at other places, so that equal curves can both be seen.
            count = 2 if is_small else 5
            places = (np.arange(count) + (number + 0.5) / len(drawn)) / count
            marked = np.unique(np.searchsorted(x, x[0] + places * (x[-1] - x[0]))).tolist()
            if is_small:
                style = style | {"linewidth": 0.8, "markersize": 0.85 * style["markersize"]}
            panel.fill_between(x, band.low, band.high, color=style["color"], alpha=alpha, lw=0)
            panel.plot(x, band.value, markevery=marked, **style)
        panel.set_xmargin(0.02)
        panel.grid(axis="y")

    def _legend(self, panels: Sequence[Bands]) -> list[tuple[str, Style]]:
        return [
            (self.names.short(group), style)
            for group, style in self.styles.items()
            if any(bands.get(group) for bands in panels)
        ]


def _bar(panel: Any, place: int, bar: Bar, colour: str) -> None:
    value, low, high = bar.estimate.value, bar.estimate.low, bar.estimate.high
    if low is not None:
        panel.plot([low, high], [place] * 2, color=colour, lw=8, alpha=0.45, solid_capstyle="butt")
    panel.plot(bar.seeds, [place] * len(bar.seeds), ".", color="#333333", markersize=2.5)
    panel.plot(value, place, "|", color="black", markersize=10)
