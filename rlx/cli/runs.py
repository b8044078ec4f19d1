"""`rlx runs [DIR] [KEY=VALUE ...]`."""

import json
from pathlib import Path

from rlx.cli.arguments import OUTPUTS, folders_and_keys, parser_for, run_named
from rlx.cli.summary import columns, show
from rlx.store.listing import Listed, listed_runs
from rlx.util.metric_names import SCORE
from rlx.util.progress import notice

FORMAT = 1
HEADER = ["Date", "Label", "Algorithm", "Env", "Seed", "Steps", "Score", "State", "Folder"]


def main(arguments: list[str]) -> None:
    parser = parser_for("runs")
    parser.usage = "rlx runs [DIR ...] [KEY=VALUE ...] [--json]"
    parser.add_argument(
        "words",
        nargs="*",
        metavar="DIR, KEY=VALUE",
        help=f"where to look (default: {OUTPUTS}), and filters on any config key, state or date",
    )
    parser.add_argument("--json", action="store_true", help="print `runs` as JSON")
    args = parser.parse_intermixed_args(arguments)
    folders, filters = folders_and_keys(args.words)
    roots = [run_named(folder) for folder in folders] or [OUTPUTS] * Path(OUTPUTS).is_dir()
    runs = listed_runs(roots, filters)
    if args.json:
        show(json.dumps({"format": FORMAT, "runs": list(map(vars, runs))}))
    elif runs:
        here = f"{Path.cwd()}/"
        show(columns(HEADER, [[*_cells(run), run.folder.removeprefix(here)] for run in runs]))
    else:
        having = f" with {' '.join(filters)}" * bool(filters)
        notice(f"There is no run{having} under {', '.join(folders) or OUTPUTS}.")


def _cells(run: Listed) -> list[str]:
    score = "" if run.score is None else f"{run.score:.2f}"
    if run.against:
        score += f" (against {', '.join(run.against)})"
    elif run.metric not in (None, SCORE):
        score += f" ({run.metric})"
    return [
        run.date[: len("2025-01-31 23:59")],
        *(text or "" for text in (run.label, run.algorithm, run.env)),
        "" if run.seed is None else str(run.seed),
        "" if run.steps is None else f"{run.steps:,}",
        score,
        run.state,
    ]
