"""`rlx report DIR... [--out DIR]`."""

import argparse
import json
from typing import Any

from rlx.cli.arguments import add_trust, folders_and_keys, parser_for, run_named
from rlx.cli.summary import columns, printable, show
from rlx.errors import ConfigError
from rlx.reporting import api, records, tables
from rlx.reporting.analysis import Analysis
from rlx.reporting.cross_play import CrossPlay
from rlx.store.folder import unique_name
from rlx.util.metric_names import SCORE, Direction
from rlx.util.progress import notice


class _Direction(argparse.Action):
    """Keeps how many metrics came before it, since it is about the last of them."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, *_: Any) -> None:
        setattr(namespace, self.dest, [*getattr(namespace, self.dest), len(namespace.metric)])


def main(arguments: list[str]) -> None:
    args = _parser().parse_intermixed_args(arguments)
    folders, overrides = folders_and_keys(args.folders)
    if overrides and not args.cross_play:
        raise ConfigError(f"{overrides[0]} is not a folder. Only --cross-play takes KEY=VALUE.")
    api.require_width(args.width)
    out = api.writable(args.out or f"outputs/report_{unique_name()}")
    analysis = api.analysis_of(
        [run_named(folder) for folder in folders],
        _directions(args),
        args.group_by,
        args.normalize,
        args.x,
        _names(args.name),
        overrides if args.cross_play else None,
        args.trust,
    )
    show(json.dumps(records.as_json(analysis)) if args.json else _text(analysis))
    for warning in analysis.warnings:
        notice(f"Warning: {printable(warning)}")
    page = api.Report(analysis, args.width).write(out)
    notice(f"The page is {page}, with the tables and figures beside it.")


def _parser() -> argparse.ArgumentParser:
    parser = parser_for("report")
    flag = parser.add_argument
    repeated: dict[str, Any] = {"action": "append", "default": []}
    direction: dict[str, Any] = {"action": _Direction, "nargs": 0, "default": []}
    flag("folders", nargs="+", metavar="DIR", help="folders with runs anywhere under them")
    flag("--out", metavar="DIR", help="where the files go (default: a new folder in outputs/)")
    flag(
        "--metric",
        **repeated,
        help=f"a run's score is its last value (default: {SCORE}); it can be repeated",
    )
    flag("--minimize", **direction, help="lower is better, for the --metric before it")
    flag("--maximize", **direction, help="higher is better, for the --metric before it")
    flag(
        "--group-by",
        **repeated,
        metavar="KEY",
        help="group by this key alone, whatever else differs; it can be repeated",
    )
    flag("--normalize", metavar="FILE", help="ENV: [LOW, HIGH] for each env, for the first metric")
    flag("--x", choices=list(api.AXES), default="step", help="what curves are plotted against")
    flag(
        "--name",
        **repeated,
        nargs=2,
        metavar=("OLD", "NEW"),
        help="rename an env, a method or a metric; it can be repeated, and sets their order",
    )
    flag(
        "--width",
        type=float,
        default=api.COLUMN_WIDTH,
        metavar="INCHES",
        help=f"of the figures (default: {api.COLUMN_WIDTH}, one column of a paper)",
    )
    flag(
        "--cross-play",
        action="store_true",
        help="play each run of a PettingZoo env against each other; it takes eval.KEY=VALUE",
    )
    add_trust(parser)
    flag("--json", action="store_true", help="print the table as JSON")
    return parser


def _directions(args: argparse.Namespace) -> dict[str, Direction | None]:
    metrics = args.metric or [SCORE]
    if len(set(metrics)) > 1 and 0 in args.minimize + args.maximize:
        raise ConfigError("Put --minimize or --maximize after the --metric that it is about.")
    lower, higher = ([metrics[n - 1] for n in each] for each in (args.minimize, args.maximize))
    return api.directions_of(metrics, lower, higher)


def _names(pairs: list[list[str]]) -> dict[str, str]:
    names: dict[str, str] = {}
    for old, new in pairs:
        if names.setdefault(old, new) != new:
            raise ConfigError(f"--name calls {old} both {names[old]} and {new}. Leave one out.")
    return names


def _text(analysis: Analysis) -> str:
    full, more, parts = analysis.names.full, analysis.columns, []
    for metric in analysis.metrics:
        sections = [x for x in (*analysis.aggregates, *analysis.sections) if x.metric == metric]
        scores = [
            [full(section.env), full(row.group), str(row.seeds), *tables.cells(row, more)]
            for section in sections
            for row in section.rows
        ]
        chances = [
            [full(section.env), full(better), full(worse), tables.interval(chance, 2)]
            for section in sections
            for better, worse, chance in section.improvements
        ]
        lower = " (lower is better)" * (metric.sign < 0)
        parts += [f"{printable(metric.name)}{lower}, with 95% intervals"]
        parts += _table(["Env", "Setting", "Seeds", *tables.STATISTICS.values(), *more], scores)
        parts += _table(["Env", "A run of", "beats a run of", "with probability"], chances)
    for table in analysis.cross_play:
        parts += _cross_play(table, full(table.env))
    parts += _table(["Setting", "Also has"], tables.unnamed_differences(analysis))
    left_out = [[run.folder, run.status, run.reason] for run in analysis.left_out]
    heading = "In no average" if len(analysis.metrics) == 1 else "Left out"
    return "\n\n".join(parts + _table([heading, "Status", "Reason"], left_out))


def _cross_play(table: CrossPlay, env: str) -> list[str]:
    places = range(len(table.entrants))
    rows = [
        [f"{row + 1}: {table.entrants[row].name}", *(table.cell(row, each) for each in places)]
        for row in places
    ]
    title = f"Cross-play in {printable(env)}\n{table.caption}"
    title += " In brackets: wins, draws and losses." * table.is_game
    return [title, columns(["Run", *(str(place + 1) for place in places)], rows)]


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    return [columns(header, rows)] if rows else []
