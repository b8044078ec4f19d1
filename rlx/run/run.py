"""The run, with its one loop: collect, store, update, then log, evaluate and save when due."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rlx.errors import CannotWrite, ConfigError, DataError, RunError
from rlx.evaluation.scored_envs import Scores
from rlx.loggers.logger import Opening
from rlx.reproducibility.streams import seeded_globals
from rlx.run.pace import Pace
from rlx.run.plan import Plan
from rlx.run.ranks.follower import follow, watched
from rlx.run.ranks.leader import Leader
from rlx.run.record import Record, changed_secrets, config_text
from rlx.run.signals import Interrupted, Paused, StopRequest
from rlx.run.training import Part, Training
from rlx.run.warm_start import other_parts
from rlx.store import tensor_files
from rlx.store.checkpoints import Checkpoints, part_name
from rlx.store.folder import RunFolder, blank_result
from rlx.store.heartbeat import beating
from rlx.store.metrics import MetricsFile, read_curves
from rlx.util.config_keys import differing, digest, setting_of, within
from rlx.util.files import locked
from rlx.util.metric_names import RATE
from rlx.util.progress import Progress, log, notice
from rlx.util.secrets import hidden

NOTED = ("train/return", "validation/accuracy", "validation/loss")
COPIED_FROM = {"initial": "init_from", "teacher": "teacher", "opponents": "opponents.runs"}
SCORING = ("eval", "checkpoint.best_by", "checkpoint.best_is")


@dataclass(frozen=True)
class Occasion:
    """Why a run is trained, beyond its config."""

    resuming: bool = False
    from_step: int | None = None  # the checkpoint to resume from, if not the newest
    own: bool = True  # false for a config that a stranger wrote
    label: str = ""  # what sets it apart in its sweep
    sweep_code: str | None = None  # the folder of the sweep's snapshot
    evaluations: int | None = None  # after so many it pauses, and a study decides if it goes on


class Run:
    """Made by `rlx.build`. Nothing is written until `train`."""

    def __init__(self, plan: Plan, folder: RunFolder, occasion: Occasion | None = None) -> None:
        self.plan, self.config, self.folder = plan, plan.config, folder.path
        self.algorithm, self.experience = plan.trainees[0].algorithm, plan.source
        self.exact, self._used = True, False
        self._files, self._occasion = folder, occasion or Occasion()
        self._training = (Leader if plan.parts.place.size > 1 else Training)(plan, folder)
        self._checkpoints = Checkpoints(folder.checkpoints)
        self._metrics = MetricsFile(folder.metrics)
        self._stop, self._pace = StopRequest(), Pace()
        self._video: Path | None = None
        self._stopped_by: str | None = None
        self._scores: Scores | None = None  # the latest
        self._config_text, self._one_env_at_a_time = config_text(self.config), False
        self._parts: dict[str, Part] = {
            "stopping": plan.stopping,
            "scorer": plan.evaluator,
            "metrics": self._metrics,
        }

    @property
    def step(self) -> int:
        return self._training.step

    def train(self) -> dict[str, Any]:
        """Runs to the end, and gives what `result.json` holds."""
        if self._used:
            raise RunError("This Run has been trained. Build another, or use `rlx resume`.")
        self._used, occasion = True, self._occasion
        if (place := self.plan.parts.place).rank:
            with watched(place, self.plan.parts.device.timeout) as group:
                return follow(self.plan, group)
        with (
            self._stop.listening(self._abandon),
            self._training.with_others(self._stop, self._abandon),
            locked(self.folder),
        ):
            if not occasion.resuming:
                self._files.require_unused()
            self._record = Record(self._files, occasion.own)
            with self._files.logging(), seeded_globals(self.plan.parts.seed, "training"):
                state = None
                if occasion.resuming:
                    state = self._checkpoints.resume(self._training.rings, occasion.from_step)
                return self._recorded(state)

    def _loop(self, progress: Progress) -> None:
        parts, experience, evaluator = self.plan.parts, self.experience, self.plan.evaluator
        training, boundaries, stopping = self._training, self.plan.boundaries, self.plan.stopping
        pause_at = (self._occasion.evaluations or math.inf) * (parts.eval.every or math.inf)
        while self.step < parts.steps:
            self._poll()
            training.follow_schedules()
            if boundaries is not None and boundaries.due(self.step):
                self._log_what_is_left()  # so that no row has two tasks' returns
                training.cross_boundary(self._evaluate() if evaluator.enabled else None)
            if evaluator.due(self.step):
                self._evaluate()
            if self.step and (reason := stopping.reason()):
                self._stopped_by = reason
                return
            if self.step >= pause_at:
                raise Paused(0)

            before = self.step
            training.advance()
            if _crossed(before, self.step, experience.log_every):
                progress.note = self._log_training() or progress.note
            if _crossed(before, self.step, parts.checkpoint.every) or self._save_is_overdue():
                self._save()
            progress.update(self.step)

    def _recorded(self, state: dict[str, Any] | None) -> dict[str, Any]:
        """Trains, and leaves the outcome in `result.json` and with the logger, whatever it is."""
        if state is not None:
            self._load(state)
        elif self._record.was_finished:
            raise ConfigError(f"{self.folder} has finished, but has no checkpoint to go on from.")
        self._first_step = self.step
        # Until it has saved, such a resume can be taken back whole.
        self._is_tentative = self._record.was_finished or self._checkpoints.rewinds
        if self._is_tentative:
            self._record.remember()
        logger, result = self.plan.parts.logger, self._result("running")
        try:
            with ExitStack() as stack:
                with seeded_globals(0, "recording"):  # training's generators stay as they are
                    opening = self._opening(trained=state is not None)
                    self._files.write_result(self._result("running"))
                    stack.enter_context(beating(self.folder, self._progress))
                    logger.start(opening)
                result = self._trained()
        except BaseException as error:
            stopped = isinstance(error, KeyboardInterrupt)
            if not stopped:
                log.exception("The run failed.")
            result = self._result("interrupted" if stopped else "failed")
            result["error"] = None if stopped else hidden(f"{type(error).__name__}: {error}")
            self._record.require_in_place()
            with suppress(CannotWrite):  # the first error is the one to tell of
                self._conclude(result)
            raise
        else:
            self._record.require_in_place()
            self._conclude(result)
        finally:
            logger.finish(result, self._video, self._policy_files(result))
        return result

    def _conclude(self, result: dict[str, Any]) -> None:
        if self._is_tentative and result["status"] != "finished":
            self._record.undo()
        else:
            with self._checkpoints.commit():
                self._files.write_result(result)

    def _progress(self) -> dict[str, Any] | None:
        is_here = self._record.is_in_place()
        return self._pace.progress(self.step, self.plan.parts.steps) if is_here else None

    def _poll(self) -> None:
        self._stop.poll()
        self._training.poll()

    def _abandon(self, error: RunError | None = None) -> None:
        """From another thread, since the main one is stuck."""
        if error is None:
            self._conclude(self._result("interrupted"))
        else:
            notice(f"rlx: {error}")
            self._conclude(self._result("failed") | {"error": f"{type(error).__name__}: {error}"})

    def _trained(self) -> dict[str, Any]:
        parts = self.plan.parts
        with ExitStack() as stack:
            stack.enter_context(self._training.opened())
            stack.enter_context(self._metrics.opened(self._checkpoints.rewinds))
            if not self._metrics.whole:
                self._not_exact(f"{self._files.metrics} has lost rows, or they were changed")
            for name, copy in () if self._is_tentative else self.plan.copies.items():
                self._checkpoints.put_copy(self._checkpoints.folder / f"{name}.pt", copy)
            self.plan.stopping.start()
            tensor_files.storable(self._state())  # a state that cannot be saved is refused now
            self._saved_at = self._logged_at = time.monotonic()
            self._logged_step = self.step

            try:
                with Progress("Training", parts.steps, self.experience.unit, self.step) as progress:
                    self._loop(progress)
            except Interrupted:
                self._save()
                raise
            except SystemExit as error:
                raise RunError(
                    f"At step {self.step}, sys.exit({error.code}) was called."
                ) from error
            # Saved before the closing rows, so that an extended run matches one that never stopped.
            self._save()
            self.experience.conclude()
            self.experience.close_envs()
            self._log_what_is_left()
            self._training.finish()
            self._training.conclude(result := self._closing_result())
            return result

    def _closing_result(self) -> dict[str, Any]:
        evaluator, scores, baselines = self.plan.evaluator, None, {}
        if self.plan.dataset_return is not None:
            baselines["dataset"] = self.plan.dataset_return
        if evaluator.enabled or evaluator.estimator:
            films = evaluator.enabled and evaluator.settings.video
            video = self._files.videos / f"step_{self.step}.mp4" if films else None
            scores, self._video = self._final_scores(video), video
            if baselines and evaluator.enabled:
                baselines["random"] = evaluator.random_score(
                    self.plan.task.spec.action, self._poll, bool(self.plan.task.wrappers.mask)
                )
        self.plan.best.tell_if_absent()
        self.plan.stopping.tell_if_absent()
        boundaries, reason = self.plan.boundaries, self._stopped_by
        tasks = boundaries and boundaries.result(
            self.step, scores, reason is not None, self._training.task_returns()
        )
        result = self._result("finished")
        result |= {"stopped_by": reason, "baselines": baselines, "tasks": tasks}
        return result | (scores._asdict() if scores else {})

    def _final_scores(self, video: Path | None) -> Scores:
        """A run that an evaluation has stopped has that row already."""
        if self._rescores or not self.plan.evaluator.has_scored(self.step):
            return self._evaluate("Evaluating", video)
        return self._scores if self._scores and not video else self._score("Evaluating", video)

    def _evaluate(self, label: str | None = None, video: Path | None = None) -> Scores:
        self._scores = self._score(label, video)
        self._write(row := self._scores.row(self.plan.evaluator.references))
        self._training.evaluated({"step": self.step, **row})
        return self._scores

    def _score(self, label: str | None, video: Path | None) -> Scores:
        self._training.readings.catch_up()
        scoring = self.plan.policy, self.step, self._poll, label, video
        return self._with_room(partial(self.plan.evaluator.score, *scoring))

    def _with_room(self, score: Callable[[], Scores]) -> Scores:
        """An env that allows one open instance gets the training envs closed while it is scored."""
        if not self.experience.has_open_envs:
            return score()
        if not self._one_env_at_a_time:
            try:
                return score()
            except Exception:
                log.info("Evaluation failed beside the training envs:", exc_info=True)
        with self.experience.without_envs():
            result = score()
        if not self._one_env_at_a_time:
            notice("The env allows one instance at a time, so training's is closed to evaluate.")
            self._one_env_at_a_time = True
        return result

    def _log_what_is_left(self) -> None:
        self._training.gather_readings()
        if self.step > self._logged_step or self._training.meter.state_dict():
            self._log_training()

    def _log_training(self) -> str:
        """Writes a row, and gives a note for the progress bar."""
        self._training.gather_readings()
        row = dict(self.experience.completed(self._training.meter.drain()))
        row |= self.plan.scheduled(self.step - self.experience.stride)
        now = time.monotonic()
        rate = (self.step - self._logged_step) / max(now - self._logged_at, 1e-9)
        self._logged_at, self._logged_step = now, self.step
        self._write(row | {RATE: rate})
        for name, media in self._training.media.write(self.step).items():
            self.plan.parts.logger.log_media(self.step, name, media)
        return next((f"{name} {row[name]:.4g}" for name in NOTED if name in row), "")

    def _write(self, scalars: dict[str, Any]) -> None:
        self._record.require_in_place()
        row = {"step": self.step, **scalars}
        self._metrics.write(row)
        self._pace.note(row)
        self.plan.stopping.note(row)
        self.plan.parts.logger.log(row)
        if self.plan.best.is_beaten_by(row):
            policy = self.plan.saved_policy(self.step)
            rest = {
                part_name("algorithm", number): other_parts(trainee.algorithm.state_dict())
                for number, trainee in enumerate(self.plan.trainees)
            }
            self._checkpoints.put_best(policy | rest | (self.plan.best.record or {}))

    def _opening(self, trained: bool) -> Opening:
        resuming = self._occasion.resuming
        for message in self.plan.notices:
            log.info(message)
        system, same = self._record.describe(
            self.plan, resuming, trained, self._occasion.sweep_code
        )
        self.exact &= same
        self._rescores = any(within(key, *SCORING) for key in system.get("changed", ()))
        if self._rescores:
            self._checkpoints.keep_former_best()
        verb = f"Resuming at step {self.step}" if resuming else "Starting"
        notice(f"{verb} in {self.folder}")
        setting = setting_of(self.config)
        for name, copy in self.plan.copies.items():
            if source := copy.get("source"):  # the same for each seed's own source
                setting[COPIED_FROM[name]] = source
        label = self._occasion.label if self.config["label"] is None else str(self.config["label"])
        return Opening(self.folder, self.config, system, self.step, label, digest(setting))

    def _result(self, status: str) -> dict[str, Any]:
        result = blank_result(status, self.step) | {"best": self.plan.best.record}
        if status == "finished":
            result["fingerprint"] = tensor_files.fingerprint(self.plan.policy.state_dict())
        return result | {"exact": self._is_exact(), "fastpath": sorted(self.plan.tricks.used)}

    def _is_exact(self) -> bool:
        return self.exact and self._training.exact

    def _not_exact(self, reason: str) -> None:
        notice(f"This resume is not exact: {reason}.")
        self.exact = False

    def _curve(self, name: str) -> dict[int, float]:
        with suppress(DataError):  # `MetricsFile` tells of that
            return read_curves(self._files.metrics, [name])[name]
        return {}

    def _policy_files(self, result: dict[str, Any]) -> list[Path]:
        files = [self._files.config, self._files.system, self._checkpoints.at(self.step)]
        return files if result["status"] == "finished" else []

    def _save_is_overdue(self) -> bool:
        minutes = self.plan.parts.checkpoint.minutes or math.inf
        return time.monotonic() - self._saved_at > 60 * minutes

    def _save(self) -> None:
        self._training.readings.catch_up()
        self._record.require_in_place()
        if self._is_tentative and self.step == self._first_step:
            return  # that checkpoint is there already
        self._checkpoints.save(self._state(), self._training.rings, self.plan.parts.checkpoint.keep)
        self._saved_at, self._is_tentative = time.monotonic(), False

    def _state(self) -> dict[str, Any]:
        return self.plan.saved_policy(self.step) | {
            **self._training.state_dict(),
            **{name: part.state_dict() for name, part in self._parts.items()},
            "config": self._config_text,
            "device": self.config["device"],
            "exact": self._is_exact(),
        }

    def _load(self, state: dict[str, Any]) -> None:
        steps = self.plan.parts.steps
        if state["step"] - steps >= self.experience.stride:
            raise ConfigError(
                f"steps={steps} is less than the {state['step']} that the run has done."
            )
        self._training.load_state_dict(state)
        self.exact &= state["exact"]
        if set(differing([state["device"], self.config["device"]])) - {"timeout"}:
            self._not_exact(f"the device was {state['device']}")
        if changed := changed_secrets(state, self.config):
            self._not_exact(f"{', '.join(changed)} had another value")
        if state["unsaved"]:
            self._not_exact(f"the checkpoint lacks {', '.join(state['unsaved'])}")
        if best := self._checkpoints.best_so_far():
            self.plan.best.take_up(best, self.step, self._curve)
        for name, part in self._parts.items():
            part.load_state_dict(state[name])


def _crossed(before: int, after: int, every: int | None) -> bool:
    return every is not None and after // every > before // every
