"""A report as data: the rows of its JSON, of its CSV files and of its tables in Python."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from rlx.reporting.analysis import Analysis
from rlx.reporting.curves import Band
from rlx.reporting.runs import score_in
from rlx.reporting.sections import Section
from rlx.reporting.statistics import Estimate
from rlx.reporting.tables import STATISTICS

FORMAT = 1
Record = dict[str, Any]
Table = tuple[list[str], list[Record]]
"""The columns of its CSV file, and rows that may have more."""
ALWAYS_WRITTEN = ("table", "improvements", "left_out", "curves")


def as_json(analysis: Analysis) -> Record:
    names = [*analysis.by_env, *(group.label for group in analysis.groups)]
    return {
        "format": FORMAT,
        "metric": analysis.metrics[0].name,
        "metrics": {name: "highest" if sign > 0 else "lowest" for name, sign in analysis.metrics},
        "rows": _rows(_listed(analysis)),
        "improvements": _improvements(_listed(analysis)),
        "aggregates": [
            {"metric": each.metric.name, "scale": each.scale, "bounds": each.bounds}
            | {"rows": _rows([each]), "improvements": _improvements([each])}
            for each in analysis.aggregates
        ],
        "cross_play": _cross_play(analysis)[1],
        "settings": {group.label: group.setting for group in analysis.groups},
        "names": {name: analysis.names.short(name) for name in names},
        "left_out": _left_out(analysis)[1],
        "warnings": analysis.warnings,
    }


def as_csv(analysis: Analysis) -> dict[str, str]:
    """Each file's name and text."""
    files = {}
    for name, table in TABLES.items():
        header, rows = table(analysis)
        if rows or name in ALWAYS_WRITTEN:
            lines: list[list[Any]] = [header, *([row.get(key) for key in header] for row in rows)]
            csv.writer(text := io.StringIO()).writerows(map(_inert, line) for line in lines)
            files[f"{name}.csv"] = text.getvalue()
    return files


def _listed(analysis: Analysis) -> list[Section]:
    """Scripts take each of `rows` for an env, unless they have asked for an aggregate."""
    asked_for = [each for each in analysis.aggregates if each.scale == "references"]
    return [*asked_for, *analysis.sections]


def _rows(sections: Sequence[Section]) -> list[Record]:
    records = []
    for section in sections:
        winner = section.winner
        for row in section.rows:
            record: Record = {"group": row.group, "env": section.env, "metric": section.metric.name}
            record |= {"seeds": row.seeds, "stopped": row.stopped, "best": row.group == winner}
            for name, estimate in (row.estimates | row.columns).items():
                record |= _cells(name, estimate)
            record["scores"] = [float(score) for scores in row.scores for score in scores]
            record["runs"] = [str(folder) for folder in row.folders]
            records.append(record | ({"tasks": asdict(row.tasks.mean)} if row.tasks else {}))
    return records


def _improvements(sections: Sequence[Section]) -> list[Record]:
    return [
        {"env": section.env, "metric": section.metric.name, "group": better, "over": worse}
        | _cells("probability", chance)
        for section in sections
        for better, worse, chance in section.improvements
    ]


def _scores(sections: Sequence[Section], columns: Sequence[str]) -> Table:
    estimates = [key for name in (*STATISTICS, *columns) for key in _keys(name)]
    return ["group", "env", "seeds", *estimates, "metric"], _rows(sections)


def _chances(analysis: Analysis) -> Table:
    header = ["env", "group", "over", *_keys("probability"), "metric"]
    return header, _improvements(_listed(analysis))


def _curves(analysis: Analysis) -> Table:
    rows: list[Record] = []
    for section in analysis.sections:
        for row in section.rows:
            of_tasks = row.tasks.curves if row.tasks else {}
            curves = {score_in(name): curve for name, curve in of_tasks.items()}
            for metric, curve in ({section.curve_metric: row.curve} | curves).items():
                names = {"group": row.group, "env": section.env, "metric": metric}
                rows += _points(names, curve, analysis.axis, "mean")
    return ["group", "env", "metric", analysis.axis, "mean", "low", "high"], rows


def _aggregate_curves(analysis: Analysis) -> Table:
    rows: list[Record] = []
    for each in analysis.aggregates:
        for row in each.rows:
            names = {"group": row.group, "metric": each.curve_metric}
            rows += _points(names, row.curve, each.axis, "iqm")
    axes = sorted({each.axis for each in analysis.aggregates} or {analysis.axis})
    return ["group", "metric", *axes, "iqm", "low", "high"], rows


def _profiles(analysis: Analysis) -> Table:
    rows: list[Record] = []
    for each in analysis.aggregates:
        for row in each.rows:
            names = {"group": row.group, "metric": each.metric.name}
            rows += _points(names, row.profile, "threshold", "fraction")
    return ["group", "metric", "threshold", "fraction", "low", "high"], rows


def _cross_play(analysis: Analysis) -> Table:
    who = ["env", "group", "seed", "run", "other_group", "other_seed", "other_run"]
    outcomes, rows = ["wins", "draws", "losses"], []
    for table in analysis.cross_play:
        for one, results in zip(table.entrants, table.results, strict=True):
            for other, result in zip(table.entrants, results, strict=True):
                pair = [
                    x for each in (one, other) for x in (each.group, each.seed, str(each.folder))
                ]
                record = dict(zip(who, [table.env, *pair], strict=True))
                record["return_mean"] = result["return_mean"]
                rows.append(record | {k: result[k] if table.is_game else None for k in outcomes})
    return [*who, "return_mean", *outcomes], rows


def _left_out(analysis: Analysis) -> Table:
    return ["folder", "status", "reason"], [asdict(run) for run in analysis.left_out]


TABLES: dict[str, Callable[[Analysis], Table]] = {
    "table": lambda analysis: _scores(_listed(analysis), analysis.columns),
    "improvements": _chances,
    "curves": _curves,
    "aggregate": lambda analysis: _scores(analysis.aggregates, ()),
    "aggregate_curves": _aggregate_curves,
    "profiles": _profiles,
    "cross_play": _cross_play,
    "left_out": _left_out,
}


def _points(names: Record, curve: Band | None, x: str, value: str) -> Iterator[Record]:
    if curve is not None:
        for point in zip(curve.x, curve.value, curve.low, curve.high, strict=True):
            yield names | dict(zip((x, value, "low", "high"), map(float, point), strict=True))


def _keys(name: str) -> list[str]:
    return [name, f"{name}_low", f"{name}_high"]


def _cells(name: str, estimate: Estimate) -> Record:
    return dict(zip(_keys(name), (estimate.value, estimate.low, estimate.high), strict=True))


def _inert(cell: Any) -> Any:
    """A spreadsheet would take text that starts like a formula for one."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell
