"""Laying panels, labels and a legend out on a figure of a given width.

Margins are worked out from the text, in inches, since matplotlib's layout engines would take
longer than all else together.
"""

import math
import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import TextToPath
from matplotlib.ticker import MaxNLocator

from rlx.reporting.styles import NORMAL, SMALL, Style

LINE = 0.135  # the height of a line of text
EDGE, GAP, TICK = 0.03, 0.06, 0.06
MARGINS = 0.3  # about what the y label and the right edge take
HANDLE = 0.5  # a legend's line, with the space on both sides
MOST_LINES = 3


class Sheet:
    def __init__(self, width: float, panels: int, narrowest: float = 1.0) -> None:
        """A row holds as many panels as can each be `narrowest` wide, labels included."""
        most = max(min(int(width / narrowest), math.ceil(math.sqrt(panels) * 1.7), panels), 1)
        self.rows = math.ceil(panels / most)
        self.columns = math.ceil(panels / self.rows)
        self.width, self.figure = max(width, narrowest), Figure()
        self.panels: list[Any] = [self.figure.add_axes((0, 0, 1, 1)) for _ in range(panels)]

    def number_axes(self, which: str) -> None:
        """Gives the x or y axes as many short tick labels as fit, after plotting."""
        is_small = self.width / self.columns < 2
        for panel in self.panels if "y" in which else ():
            _set_ticks(panel.yaxis, 5 if is_small else 7, 2e3 if is_small else 2e4)
        room = (self.width - MARGINS - sum(self._tick_widths())) / self.columns - GAP
        for panel in self.panels if "x" in which else ():
            _set_ticks(panel.xaxis, 7, 1e3, room)

    def finished(
        self,
        *,
        titles: Sequence[str] = (),
        heading: str = "",
        xlabel: str = "",
        ylabel: str = "",
        legend: Sequence[tuple[str, Style]] = (),
        height: float | None = None,
        below: float = LINE,
    ) -> Figure:
        """`height` is a panel's, and `below` that of its x axis's tick labels."""
        tick_labels = self._tick_widths()
        right = max(_overhang(self.panels), 0.08)
        ylabel = wrapped(ylabel, max(1.7, self.rows * 0.9), NORMAL)
        left = EDGE + _height(ylabel) + 0.04 * bool(ylabel)
        gap = GAP if any(tick_labels[1:]) else 2 * right
        taken = left + sum(tick_labels) + gap * (self.columns - 1) + right
        each = max((self.width - taken) / self.columns, 0.3)
        width = max(self.width, taken + each * self.columns)
        height = height or min(max(0.72 * each, 0.75 if self.rows > 2 else 1.0), 1.9)

        size = SMALL if each < 1.2 else NORMAL
        titles = [wrapped(title, each + min(2 * right, 0.2), size) for title in titles]
        heading, xlabel = (wrapped(text, width - 2 * EDGE, NORMAL) for text in (heading, xlabel))
        above = [
            max(map(_height, titles[row * self.columns :][: self.columns]), default=0) + 0.05
            for row in range(self.rows)
        ]
        bottom = EDGE + self._legend(legend, width)
        top = bottom + _height(xlabel) + sum(above) + self.rows * (height + below + TICK)
        whole = top + _height(heading) + EDGE
        self.figure.set_size_inches(width, whole)

        for number, panel in enumerate(self.panels):
            row, column = divmod(number, self.columns)
            x = left + sum(tick_labels[: column + 1]) + column * (each + gap)
            y = top - sum(above[: row + 1]) - height - row * (height + below + TICK)
            panel.set_position((x / width, y / whole, each / width, height / whole))
        for panel, title in zip(self.panels, titles, strict=False):
            panel.set_title(title, fontsize=size)
        middle = (left + tick_labels[0] + width - right) / 2
        for text, y in ((heading, top), (xlabel, bottom)):
            x = min(middle, width - EDGE - _width(text, NORMAL) / 2)
            self.figure.text(x / width, y / whole, text, ha="center", va="bottom")
        y = (top - above[0] + bottom + _height(xlabel) + below + TICK) / 2
        self.figure.text(EDGE / width, y / whole, ylabel, rotation=90, va="center", ma="center")
        return self.figure

    def _tick_widths(self) -> list[float]:
        """Of the y axes' labels, in each column."""
        return [_tick_width(self.panels[n :: self.columns]) for n in range(self.columns)]

    def _legend(self, entries: Sequence[tuple[str, Style]], width: float) -> float:
        """Puts it at the bottom, in as few rows as fit, and gives its height."""
        if not entries:
            return 0
        labels = [wrapped(label, width - HANDLE, SMALL) for label, _ in entries]
        for rows in range(1, len(labels) + 1):
            columns = np.array_split(np.array(labels), math.ceil(len(labels) / rows))
            if sum(HANDLE + max(_width(x, SMALL) for x in each) for each in columns) <= width:
                break
        self.figure.legend(
            [Line2D([], [], **style) for _, style in entries],
            labels,
            loc="lower center",
            ncols=len(columns),
            frameon=False,
            handlelength=3,
            handletextpad=0.5,
            columnspacing=1.2,
            labelspacing=0.3,
            borderpad=0,
            borderaxespad=0.3,
        )
        return 0.05 + max(sum(map(_height, each)) for each in columns)


def wrapped(text: str, width: float, size: int) -> str:
    """In lines that fit. Too long a text loses its middle, since names differ at their ends."""
    plain = "".join(character if character.isprintable() else " " for character in text)
    lines = [""]
    for word in re.split(r"(?<=[ /_-])|(?<=[a-z])(?=[A-Z])", plain):
        for piece in [word] if _width(word.rstrip(), size) <= width else word:
            if lines[-1] and _width((lines[-1] + piece).rstrip(), size) > width:
                lines.append("")
            lines[-1] += piece
    if len(lines) > MOST_LINES:
        lines[MOST_LINES - 2 : -1] = [lines[MOST_LINES - 2][:-2] + "…"]
    return "\n".join(line.strip() for line in lines)


def text_width(texts: Sequence[str]) -> float:
    """Of the widest, as a tick label."""
    return max((_width(text, SMALL) for text in texts), default=0)


@cache
def _width(text: str, size: int) -> float:
    measure, font = TextToPath().get_text_width_height_descent, FontProperties(size=size)
    return max(measure(line, font, ismath=False)[0] for line in text.split("\n")) / 72


def _height(text: str) -> float:
    return LINE * len(text.splitlines())


def _tick_width(panels: Sequence[Any]) -> float:
    widest = text_width([label.get_text() for panel in panels for label in panel.get_yticklabels()])
    return widest and widest + TICK


def _overhang(panels: Sequence[Any]) -> float:
    """How far an x axis's last label can reach beyond its panel."""
    labels = [label for panel in panels for label in panel.get_xticklabels()[-1:]]
    return text_width([each.get_text() for each in labels if not each.get_rotation()]) / 2 + 0.01


def _set_ticks(axis: Any, most: int, thousands_from: float, room: float = math.inf) -> None:
    """The closest ticks whose labels stay apart, side by side in `room`."""
    low, high = sorted(axis.get_view_interval())
    slack = 1e-9 * (high - low)
    for bins in range(most + 1, 0, -1):
        ticks = np.array(MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(low, high))
        ticks = ticks[(low - slack <= ticks) & (ticks <= high + slack)]
        labels = _tick_labels(np.where(abs(ticks) > slack, ticks, 0), thousands_from)
        needed = [(_width(a, SMALL) + _width(b, SMALL)) / 2 + GAP for a, b in pairwise(labels)]
        if len(ticks) <= most and all(room * np.diff(ticks) / (high - low) >= needed):
            break
    else:  # even two are too many
        ticks, labels = ticks[-1:], labels[-1:]
    axis.set_ticks(ticks, labels)


def _tick_labels(ticks: Any, thousands_from: float) -> list[str]:
    units = [(1e9, 1e9, "B"), (1e6, 1e6, "M"), (thousands_from, 1e3, "k"), (0, 1, "")]
    unit, suffix = next(rest for least, *rest in units if max(abs(ticks), default=0) >= least)
    labels = [f"{tick / unit:.10g}{suffix}" if tick else "0" for tick in ticks]
    return [label.replace("-", "\N{MINUS SIGN}") for label in labels]
