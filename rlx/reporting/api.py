"""`rlx.report`, which is also what the command runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rlx.errors import ConfigError, nearest
from rlx.reporting import cross_play as cross_play_tables
from rlx.reporting import records
from rlx.reporting.analysis import Analysis, analyse
from rlx.reporting.curves import Axis
from rlx.reporting.references import read_references
from rlx.util.files import require_writable
from rlx.util.metric_names import SCORE, Direction, direction_of

if TYPE_CHECKING:
    import pyarrow

AXES: dict[str, Axis] = {"step": "step", "time": "seconds"}
COLUMN_WIDTH, NARROWEST, WIDEST = 3.25, 2, 20  # in inches


class Report:
    """Its tables are pyarrow's, so they have `to_pylist()` and `to_pandas()`."""

    def __init__(self, analysis: Analysis, width: float) -> None:
        self._analysis, self._width = analysis, width

    @property
    def rows(self) -> "pyarrow.Table":
        return self._table("table")

    @property
    def curves(self) -> "pyarrow.Table":
        return self._table("curves")

    @property
    def improvements(self) -> "pyarrow.Table":
        return self._table("improvements")

    @property
    def aggregate(self) -> "pyarrow.Table":
        return self._table("aggregate")

    @property
    def aggregate_curves(self) -> "pyarrow.Table":
        return self._table("aggregate_curves")

    @property
    def profiles(self) -> "pyarrow.Table":
        return self._table("profiles")

    @property
    def cross_play(self) -> "pyarrow.Table":
        return self._table("cross_play")

    @property
    def left_out(self) -> "pyarrow.Table":
        return self._table("left_out")

    @property
    def warnings(self) -> list[str]:
        return list(self._analysis.warnings)

    def write(self, folder: str | Path) -> Path:
        """Writes the tables, the figures and the page, and gives the page's path."""
        from rlx.reporting.page import write  # matplotlib takes a while to import

        return write(self._analysis, writable(folder), self._width)

    def _table(self, name: str) -> "pyarrow.Table":
        import pyarrow

        header, rows = records.TABLES[name](self._analysis)
        keys = dict.fromkeys([*header, *(key for row in rows for key in row)])
        return pyarrow.table({key: [row.get(key) for row in rows] for key in keys})


def report(
    dirs: str | Path | Iterable[str | Path],
    *,
    out: str | Path | None = None,
    metric: str | Sequence[str] = SCORE,
    minimize: bool | str | Sequence[str] = False,
    maximize: bool | str | Sequence[str] = False,
    group_by: str | Sequence[str] = (),
    normalize: str | Path | Mapping[str, Sequence[float]] | None = None,
    x: Literal["step", "time"] = "step",
    names: Mapping[str, str] | None = None,
    width: float = COLUMN_WIDTH,
    cross_play: bool | Sequence[str] = False,
    trust: bool = False,
) -> Report:
    """Compares the runs under `dirs`, as `rlx report` does. It writes files only with `out`.

    `minimize` and `maximize` name metrics, or are True for all. `cross_play` is True, or
    overrides such as `["eval.episodes=50"]`.
    """
    require_width(width)
    if out is not None:
        writable(out)
    metrics = _listed(metric)
    directions = directions_of(metrics, _chosen(minimize, metrics), _chosen(maximize, metrics))
    overrides = [] if cross_play is True else _listed(cross_play) if cross_play else None
    analysis = analysis_of(
        _listed(dirs), directions, _listed(group_by), normalize, x, names or {}, overrides, trust
    )
    made = Report(analysis, width)
    if out is not None:
        made.write(out)
    return made


def analysis_of(
    roots: Sequence[str],
    directions: Mapping[str, Direction | None],
    group_by: Sequence[str],
    normalize: str | Path | Mapping[str, Sequence[float]] | None,
    x: str,
    names: Mapping[str, str],
    cross_play: Sequence[str] | None,
    trust: bool,
) -> Analysis:
    if not roots or not directions:
        raise ConfigError("A report needs at least one folder and one metric.")
    if x not in AXES:
        raise ConfigError(f"--x must be step or time, not {x}.")
    references = None if normalize is None else read_references(normalize)
    keys = [key for given in group_by for key in given.split(",")]
    analysis = analyse(roots, directions, keys, references, AXES[x], names)
    if cross_play is None:
        return analysis
    tables = cross_play_tables.cross_play(analysis.groups, analysis.names, cross_play, trust)
    return replace(analysis, cross_play=tables)


def directions_of(
    metrics: Sequence[str], minimize: Sequence[str], maximize: Sequence[str]
) -> dict[str, Direction | None]:
    for name in (*minimize, *maximize):
        if name not in metrics:
            raise ConfigError(f"{name} is not a metric of this report. {nearest(name, metrics)}")
        if name in minimize and name in maximize:
            raise ConfigError(f"{name} cannot be both minimized and maximized. Leave one out.")
    return {
        name: "lowest"
        if name in minimize
        else "highest"
        if name in maximize
        else direction_of(name)
        for name in metrics
    }


def require_width(width: float) -> None:
    if not NARROWEST <= width <= WIDEST:
        raise ConfigError(f"--width is in inches, from {NARROWEST} to {WIDEST}, but is {width:g}.")


def writable(folder: str | Path) -> Path:
    require_writable(path := Path(folder).expanduser().absolute(), "Choose another --out.")
    return path


def _listed(given: Any) -> list[str]:
    return [str(given)] if isinstance(given, str | Path) else [str(each) for each in given]


def _chosen(given: bool | str | Sequence[str], metrics: list[str]) -> list[str]:
    return metrics * given if isinstance(given, bool) else _listed(given)
