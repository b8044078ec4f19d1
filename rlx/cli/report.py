"""`rlx report DIR... [--out DIR]`."""

import json
from pathlib import Path

from rlx.cli.arguments import parser_for
from rlx.cli.summary import columns, printable, show
from rlx.reporting import tables
from rlx.reporting.analysis import Report, analyse
from rlx.reporting.references import read_references
from rlx.reporting.runs import SCORE
from rlx.store.folder import unique_name
from rlx.util.files import require_writable
from rlx.util.metric_names import direction_of
from rlx.util.progress import notice


def main(arguments: list[str]) -> None:
    parser = parser_for("report")
    flag = parser.add_argument
    flag("folders", nargs="+", metavar="DIR", help="folders with runs anywhere under them")
    flag("--out", metavar="DIR", help="where the files go (default: a new folder in outputs/)")
    flag("--metric", default=SCORE, help=f"a run's score is its last value (default: {SCORE})")
    direction = parser.add_mutually_exclusive_group().add_argument
    direction("--minimize", action="store_true", help="lower is better (the default for losses)")
    direction("--maximize", action="store_true", help="higher is better (the default for returns)")
    flag(
        "--group-by",
        action="append",
        default=[],
        metavar="KEY",
        help="group by this key alone, whatever else differs; it can be repeated",
    )
    flag(
        "--normalize", metavar="FILE", help="ENV: [LOW, HIGH] for each env, to aggregate over them"
    )
    flag("--json", action="store_true", help="print the table as JSON")
    args = parser.parse_intermixed_args(arguments)

    out = Path(args.out or f"outputs/report_{unique_name()}").expanduser().absolute()
    require_writable(out, "Choose another --out.")
    references = read_references(args.normalize) if args.normalize else None
    keys = [key for given in args.group_by for key in given.split(",")]
    best = "lowest" if args.minimize else "highest" if args.maximize else direction_of(args.metric)
    report = analyse(args.folders, args.metric, keys, references, best)
    show(json.dumps(tables.as_json(report)) if args.json else _text(report))
    for warning in report.warnings:
        notice(f"Warning: {printable(warning)}")

    from rlx.reporting.page import write

    page = write(report, out)
    notice(f"The page is {page}, with the tables and figures beside it.")


def _text(report: Report) -> str:
    scores = [
        [section.env, row.group, str(row.seeds), *tables.cells(row, report.columns)]
        for section in report.sections
        for row in section.rows
    ]
    chances = [
        [section.env, better, worse, tables.interval(chance, 2)]
        for section in report.sections
        for better, worse, chance in section.improvements
    ]
    left_out = [[run.folder, run.status, run.reason] for run in report.left_out]
    blocks = [
        (["Env", "Setting", "Seeds", *tables.STATISTICS.values(), *report.columns], scores),
        (["Env", "A run of", "beats a run of", "with probability"], chances),
        (["Setting", "Also has"], tables.unnamed_differences(report)),
        (["In no average", "Status", "Reason"], left_out),
    ]
    title = f"{printable(report.metric)}, with 95% intervals"
    return "\n\n".join([title, *(columns(header, rows) for header, rows in blocks if rows)])
