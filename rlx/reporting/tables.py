"""A report as JSON, CSV and LaTeX. Names stay text in each."""

import csv
import io
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, astuple
from typing import Any

from rlx.reporting.analysis import Report, Row
from rlx.reporting.runs import score_in
from rlx.reporting.statistics import Estimate
from rlx.util.config_keys import differing

FORMAT = 1
STATISTICS = {"mean": "Mean", "median": "Median", "iqm": "IQM"}
LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, these two would be taken for its options
    "*": "{*}",
}


def interval(estimate: Estimate, decimals: int | None = None) -> str:
    """With about four digits, and as many decimals in the bounds as in the value."""
    size = max(abs(number or 0) for number in asdict(estimate).values())
    if decimals is None:
        decimals = min(max(3 - math.floor(math.log10(size)), 0), 12) if size else 0
    value, low, high = (f"{number or 0:.{decimals}f}" for number in asdict(estimate).values())
    return value if estimate.low is None else f"{value} [{low}, {high}]"


def cells(row: Row, columns: Sequence[str]) -> list[str]:
    """The statistics of the score, and then `columns`."""
    more = [interval(row.columns[name]) if name in row.columns else "" for name in columns]
    return [*map(interval, row.estimates.values()), *more]


def as_json(report: Report) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "metric": report.metric,
        "rows": [
            {"group": row.group, "env": section.env, "seeds": row.seeds, "stopped": row.stopped}
            | {
                k: v
                for name, e in (row.estimates | row.columns).items()
                for k, v in _cells(name, e).items()
            }
            | {"scores": [float(score) for scores in row.scores for score in scores]}
            | {"runs": [str(folder) for folder in row.folders]}
            | ({"tasks": asdict(row.tasks.mean)} if row.tasks else {})
            for section in report.sections
            for row in section.rows
        ],
        "improvements": [
            {"env": section.env, "group": better, "over": worse, **_cells("probability", chance)}
            for section in report.sections
            for better, worse, chance in section.improvements
        ],
        "settings": {group.label: group.setting for group in report.groups},
        "left_out": [asdict(run) for run in report.left_out],
        "warnings": report.warnings,
    }


def as_csv(report: Report) -> dict[str, str]:
    """Each file's name and text."""
    plain = as_json(report)
    names = [*STATISTICS, *report.columns]
    estimates = [f"{name}{end}" for name in names for end in ("", "_low", "_high")]
    chances = ["probability", "probability_low", "probability_high"]
    files = {
        "table.csv": (["group", "env", "seeds", *estimates], plain["rows"]),
        "improvements.csv": (["env", "group", "over", *chances], plain["improvements"]),
        "left_out.csv": (["folder", "status", "reason"], plain["left_out"]),
    }
    texts = {
        name: _csv(header, ([row.get(key) for key in header] for row in rows))
        for name, (header, rows) in files.items()
    }
    header = ["group", "env", "metric", "step", "mean", "low", "high"]
    return texts | {"curves.csv": _csv(header, _curve_rows(report))}


def as_latex(report: Report) -> str:
    lines = [
        r"% Needs \usepackage{booktabs}. In brackets: 95% stratified bootstrap intervals.",
        rf"\begin{{tabular}}{{llrrrr{'r' * len(report.columns)}}}",
        r"\toprule",
        " & ".join(["Env", "Setting", "Seeds", *STATISTICS.values(), *map(_latex, report.columns)])
        + r" \\",
    ]
    for section in report.sections:
        lines.append(r"\midrule")
        for row in section.rows:
            numbers = [cell.replace("-", "$-$") for cell in cells(row, report.columns)]
            line = [_latex(section.env), _latex(row.group), str(row.seeds), *numbers]
            lines.append(" & ".join(line) + r" \\")
    lines += [r"\bottomrule", r"\end{tabular}", ""]
    if rows := unnamed_differences(report):
        lines += [r"\begin{tabular}{ll}", r"\toprule", r"Setting & Also has \\", r"\midrule"]
        lines += [" & ".join(map(_latex, row)) + r" \\" for row in rows]
        lines += [r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines)


def unnamed_differences(report: Report) -> list[list[str]]:
    """For each setting, the keys in which settings differ and that its label leaves out."""
    settings = [group.setting for group in report.groups]
    keys = [key for key in differing(settings) if len({s[key] for s in settings if key in s}) > 1]
    rows = []
    for group in report.groups:
        named = f" {group.label}".replace("(", " ")  # a user's label has the keys in brackets
        own = [
            k for k in keys if k in group.setting and f" {k.removesuffix('.name')}=" not in named
        ]
        text = " ".join(f"{key}={group.setting[key]}" for key in own)
        rows += [
            [group.label, line]
            for line in textwrap.wrap(text, 80, break_long_words=False, break_on_hyphens=False)
        ]
    return rows


def _cells(name: str, estimate: Estimate) -> dict[str, float | None]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _curve_rows(report: Report) -> Iterator[list[Any]]:
    for section in report.sections:
        for row in section.rows:
            of_tasks = row.tasks.curves if row.tasks else {}
            curves = {score_in(name): curve for name, curve in of_tasks.items()}
            for metric, curve in ({section.curve_metric: row.curve} | curves).items():
                for point in zip(*astuple(curve), strict=True) if curve else ():
                    yield [row.group, section.env, metric, *map(float, point)]


def _csv(header: list[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header, *([_inert(cell) for cell in row] for row in rows)])
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """A spreadsheet would take text that starts like a formula for one."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell


def _latex(text: str) -> str:
    return "".join(LATEX.get(c, c if c.isprintable() else " ") for c in text)
