"""`rlx status DIR`."""

import json
from collections import Counter
from datetime import timedelta

from rlx.cli.arguments import StoreRun, parser_for
from rlx.cli.summary import columns, show
from rlx.sweep.status import JobStatus, statuses

FORMAT = 1
MOST_OVERRIDES = 8  # in the table


def main(arguments: list[str]) -> None:
    parser = parser_for("status")
    parser.add_argument(
        "folder", metavar="DIR", action=StoreRun, help="a sweep, a run, or a folder of them"
    )
    parser.add_argument("--json", action="store_true", help="print `jobs` as JSON")
    args = parser.parse_args(arguments)
    jobs = statuses(args.folder)
    counts = Counter(job.status for job in jobs)
    if args.json:
        show(json.dumps({"format": FORMAT, "counts": counts, "jobs": list(map(vars, jobs))}))
    else:
        total = ", ".join(f"{count} {status}" for status, count in counts.items())
        show(f"{job_table(jobs)}\n\n{total or 'No job yet'}")


def job_table(jobs: list[JobStatus]) -> str:
    """Without the overrides that all of several jobs have."""
    each = [set(job.overrides) for job in jobs if job.overrides]
    shared = set.intersection(*each) if len(each) > 1 else set()
    rows = [
        [
            job.job,
            _tail([override for override in job.overrides if override not in shared]),
            job.status,
            f"{job.step:,}" + (f"/{job.steps:,}" if job.steps not in (None, job.step) else ""),
            "" if job.score is None else f"{job.score:.2f}{_source(job.metric)}",
            "" if job.seconds_left is None else str(timedelta(seconds=round(job.seconds_left))),
            (job.error or "").strip().split("\n")[-1],
        ]
        for job in jobs
    ]
    return columns(["Job", "Overrides", "Status", "Steps", "Score", "Time left", "Error"], rows)


def _tail(overrides: list[str]) -> str:
    return " ".join(["..."] * (len(overrides) > MOST_OVERRIDES) + overrides[-MOST_OVERRIDES:])


def _source(metric: str | None) -> str:
    return "" if metric == "eval/return_mean" else f" ({metric})"
