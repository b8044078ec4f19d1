"""`rlx -m ...` and `rlx resume SWEEP`: running a sweep, and its closing table."""

import argparse
import shlex
from typing import TYPE_CHECKING

from rlx.cli.status import job_table
from rlx.cli.summary import columns, show, table
from rlx.config.compose import Composer
from rlx.errors import CannotWrite, RunError
from rlx.sweep.growth import Request
from rlx.sweep.launcher import Launcher
from rlx.sweep.status import grid_statuses
from rlx.sweep.sweep import reopen_sweep, start_sweep
from rlx.sweep.writing import is_full_disk
from rlx.util.progress import notice

if TYPE_CHECKING:
    from optuna.trial import FrozenTrial


def start(composer: Composer) -> None:
    _drive(start_sweep(composer), retry_failed=False)


def resume(args: argparse.Namespace) -> None:
    request = Request(args.overrides, args.add, args.trust, args.latest_code, args.retry_failed)
    _drive(reopen_sweep(args.run, request), args.retry_failed)


def _drive(launcher: Launcher, retry_failed: bool) -> None:
    sweep, place = launcher.sweep, shlex.quote(str(launcher.sweep.path))
    try:
        with launcher.driving():
            if sweep.study is None:
                _grid(launcher, retry_failed, place)
            else:
                _study(launcher, retry_failed, place)
    except KeyboardInterrupt:
        notice(f"Interrupted. To carry on: rlx resume {place}")
        raise
    except Exception as error:
        if is_full_disk(error):
            raise CannotWrite(
                "There is no space left for the sweep's folder or for rlx's cache. Make room, and "
                f"carry on with: rlx resume {place}"
            ) from None
        raise


def _grid(launcher: Launcher, retry_failed: bool, place: str) -> None:
    sweep = launcher.sweep
    left = launcher.left(sweep.jobs, retry_failed)
    try:
        went_well = launcher.run(left)
    finally:
        jobs = grid_statuses(sweep)
        show(job_table(jobs))
    statuses = [job.status for job in jobs]
    if not went_well or set(statuses) != {"finished"}:
        flag = " --retry-failed" if "failed" in statuses else ""
        raise RunError(f"Not every job finished. To carry on: rlx resume {place}{flag}")
    notice(f"To compare the settings: rlx report {place}")


def _study(launcher: Launcher, retry_failed: bool, place: str) -> None:
    from rlx.sweep.tuning.study import Study, label_of

    study = Study(launcher.sweep)
    try:
        winner = study.carry_on(launcher, retry_failed)
    finally:
        rows = [
            [str(t.number), label_of(t.params), _state(t), _number(t.value)] for t in study.trials()
        ]
        show(columns(["Trial", "Setting", "State", study.tuning.metric], rows))
    scores = ", ".join(_number(score) for score in winner["final_scores"].values())
    closing = [
        ("Winner", f"trial {winner['trial']}: {label_of(winner['params'])}"),
        ("In the study", _number(winner["trial_score"])),
        ("On unused seeds", f"{_number(winner['final_score'])} ({scores})"),
        ("Experiment", launcher.sweep.path / "experiment" / "best.yaml"),
        ("To run it", f"rlx --config-dir {place} +experiment=best"),
    ]
    show(f"\n{table(closing)}")


def _state(trial: "FrozenTrial") -> str:
    """A pruned trial's score is an early one, and does not compare with the others."""
    state = trial.state.name.lower()
    return f"{state} at evaluation {trial.last_step}" if state == "pruned" else state


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.5g}"
