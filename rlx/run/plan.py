"""Putting a run together. Whatever can be refused before training is refused here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from torch import nn

from rlx import continual
from rlx.addons import Setup
from rlx.algorithms import Algorithm
from rlx.errors import ConfigError
from rlx.evaluation.agent import Agent
from rlx.evaluation.best import BestPolicy
from rlx.evaluation.evaluator import Evaluator
from rlx.evaluation.fitted_q import FittedQ
from rlx.evaluation.scored_envs import ScoredEnvs
from rlx.fastpath.tricks import Tricks
from rlx.learner.schedules import Schedules
from rlx.networks import Policy, Teacher
from rlx.normalization.normalizer import defines
from rlx.reproducibility.streams import seeded_globals
from rlx.run import compatibility
from rlx.run.addons import Addons
from rlx.run.boundaries import Boundaries
from rlx.run.dataset import load_dataset
from rlx.run.experience.base import Experience
from rlx.run.experience.offline import Offline
from rlx.run.experience.online import Online
from rlx.run.experience.source import Source
from rlx.run.fitting import addon_setup, fitted, new_algorithm, settled_config
from rlx.run.parts import Parts
from rlx.run.stopping import Stopping
from rlx.run.task import Task
from rlx.run.trainee import Trainee, ready
from rlx.store.checkpoints import plain_spec
from rlx.util.memory import require_memory
from rlx.util.metric_names import RATE
from rlx.util.progress import keeping_notices, notice
from rlx.util.schedule import Schedule, rate_ends_at


@dataclass(frozen=True)
class Plan:
    config: dict[str, Any]  # with every `auto` replaced by what was chosen, as in `parts`
    parts: Parts
    task: Task
    source: Source
    trainees: list[Trainee]
    policy: nn.Module  # what is scored and saved: a `Policy`, or a `Team` of them
    specs: dict[str, Any]  # what a checkpoint needs beside it to act, with no env at hand
    stopping: Stopping
    evaluator: Evaluator
    best: BestPolicy
    copies: dict[str, dict[str, Any]]  # of other runs' policies, by their file in `checkpoints/`
    tricks: Tricks
    notices: list[str]  # what was said while planning, for the run's log
    boundaries: Boundaries | None = None  # between tasks
    dataset_return: float | None = None
    origin: Path = Path()  # the run that may hold the `copies` already

    @cached_property
    def metric_names(self) -> set[str]:
        """Those that the run logs, whatever its updates do."""
        return {"step", RATE, *self.source.metrics, *self.evaluator.metrics(), *self.scheduled(0)}

    def scheduled(self, step: int) -> dict[str, float]:
        return {f"schedule/{key}": x for key, x in self.trainees[0].schedules.at(step).items()}

    def saved_policy(self, step: int) -> dict[str, Any]:
        """What every checkpoint starts with."""
        return {"step": step, **self.specs, "policy": self.policy.state_dict()}


def make_plan(
    config: dict[str, Any], given: Parts, folder: Path, origin: Path, teacher: Teacher | None
) -> Plan:
    with keeping_notices() as notices, seeded_globals(given.seed, "setup"):
        parts, task, algorithm, schedules, addons, stopping, start, tricks = fitted(
            config, given, origin, teacher
        )
        task = _with_frame_features(task, parts, algorithm)
        evaluator = _evaluator(config, parts, task, algorithm.policy)
        best = BestPolicy(parts.checkpoint.best_by, parts.checkpoint.best_is, evaluator)
        parts.stop.require_sound(evaluator.metrics(), parts.eval.every)
        parts, experience, dataset_return = _experience(
            config, parts, task, algorithm, addons, folder, tricks
        )
        compatibility.check_memory_of_update(algorithm, parts)
        algorithm.to(parts.device.torch)  # a continual method may copy it
        if task.teacher is not None:
            task.teacher.policy.to(parts.device.torch)
        boundaries = None
        if parts.tasks.order:
            assert isinstance(experience, Online)
            setup = addon_setup("continual", algorithm, parts, tricks, stopping)
            fresh = partial(new_algorithm, config, parts, task, tricks=tricks)
            addons.add(_continual_method(parts, setup, experience, fresh))
            boundaries = Boundaries(parts, task.stages, experience, addons)
        trainee = ready(algorithm, schedules, addons, experience, parts, tricks, task.teacher)
        warn_if_nothing_is_learnt(algorithm, config["algo"], parts.steps, 1 / parts.rollout_share)

    copies = {"initial": start, "teacher": teacher and teacher.saved}
    return Plan(
        settled_config(config, given, parts),
        parts,
        task,
        experience,
        [trainee],
        algorithm.policy,
        {"spec": plain_spec(task.spec)},
        stopping,
        evaluator,
        best,
        {name: copy for name, copy in copies.items() if copy},
        tricks,
        notices,
        boundaries,
        dataset_return,
        origin,
    )


def _with_frame_features(task: Task, parts: Parts, algorithm: Algorithm) -> Task:
    """Buffers hold a frozen model's features, unless some part may need the frames."""
    others = parts.augments, parts.addons, parts.batch.changes_steps, parts.teacher
    if algorithm.changes_images or any(others):
        return task
    frame, device = task.inner_spec.observation, parts.device.torch
    return replace(task, features=parts.network.frame_features(frame, device))


def _continual_method(
    parts: Parts,
    setup: Setup,
    experience: Online,
    fresh: Callable[[int], tuple[Algorithm, Schedules]],
) -> continual.Method:
    return parts.continual(
        continual.Setup(
            **vars(setup),
            sample=partial(experience.steps_of_task, rng=setup.rng),
            new_algorithm=lambda: fresh(int(setup.rng.integers(2**63)))[0],
        )
    )


def _evaluator(config: dict[str, Any], parts: Parts, task: Task, policy: Policy) -> Evaluator:
    settings = parts.eval if task.make_env else replace(parts.eval, episodes=0)
    references = task.dataset.first.reference_scores() if task.dataset else None
    if settings.episodes and task.dataset and not references:
        notice("The dataset has no reference scores, so no normalised score is logged.")
    variants: Any = {name: make_env.for_evaluation for name, make_env in task.variants.items()}
    envs = ScoredEnvs(task.evaluation_env, variants, parts.tasks.order)
    estimator = estimator_for(config, parts, task, policy) if settings.offline else None
    acting = partial(Agent, spec=task.spec, stack=task.wrappers.stack)
    return Evaluator(acting, envs, settings, parts.seed, references, estimator)


def estimator_for(config: dict[str, Any], parts: Parts, task: Task, policy: Policy) -> FittedQ:
    if carry := policy.initial_carry(1):
        raise ConfigError(
            "Fitted Q evaluation asks the policy about single steps, but it has "
            f"{', '.join(carry)} between steps. Score it in an env."
        )
    if task.dataset and (lacking := task.dataset.without_rewards()):
        raise ConfigError(f"The dataset {lacking[0]} has no rewards to estimate a return from.")
    if (gamma := parts.eval.offline_gamma) is None:
        own = parts.gamma.values[-1] if isinstance(parts.gamma, Schedule) else parts.gamma
        gamma = 0.99 if own is None else min(own, 0.999)
    steps = load_dataset(task, parts, config, as_scored=True)[0]
    return FittedQ(steps, gamma, parts.eval.offline_steps, parts.seed)


def warn_if_nothing_is_learnt(
    algorithm: Algorithm, keys: dict[str, Any], steps: int, rows: float = 1
) -> None:
    """The algorithm counts `rows` steps of its own for each of the run's."""
    if not algorithm.cadence.calls(0, int(steps * rows)):
        first = round(max(algorithm.cadence.start, algorithm.cadence.every) / rows)
        notice(f"With steps={steps} nothing is learnt: the first update is at step {first}.")
    elif (end := rate_ends_at(keys)) < steps:
        notice(
            f"The policy learns nothing after step {end}, where the schedule of its learning rate "
            "reaches 0. To train a finished run's policy further, use init_from=RUN."
        )


def _experience(
    config: dict[str, Any],
    parts: Parts,
    task: Task,
    algorithm: Algorithm,
    addons: Addons,
    folder: Path,
    tricks: Tricks,
) -> tuple[Parts, Experience, float | None]:
    """The parts with the buffer settled, the run's experience, and a dataset's mean return."""
    normalizer, is_offline = algorithm.policy.normalizer, parts.learns_from == "dataset"
    if not is_offline and task.make_env is None:
        raise ConfigError(f"algo={config['algo']['name']} needs an env. Use env=gym env.id=...")
    if not is_offline or parts.init_from:
        normalizer.expect_other_data()
    fits = task.dataset is not None and not parts.init_from and defines(type(normalizer), "fit")
    reads_dataset = bool(parts.batch.offline_share) or parts.has_demonstrations
    if is_offline or fits or reads_dataset:
        steps, returns = load_dataset(task, parts, config)
        assert task.dataset is not None
        mean_return = None if task.dataset.without_rewards() else float(returns.mean())

    if is_offline:
        parts = replace(parts, buffer=parts.buffer.settled(len(steps), is_dataset=True))
        # Ranks leave it mapped from the cache, so that a machine holds it once.
        held = parts.buffer.fixed(steps) if parts.place.size == 1 else steps
        offline = Offline(parts, algorithm, addons.change(), held)
        if fits:
            normalizer.fit(offline.buffer.in_order())
        return parts, offline, mean_return
    if fits:
        normalizer.fit(steps.in_order())
    parts = replace(parts, buffer=parts.buffer.settled(parts.steps))
    own = replace(parts, buffer=parts.buffer.share(parts.place.size))
    dataset = steps if reads_dataset else None
    online = Online(own, algorithm, addons.change(), task, folder, dataset, tricks)
    if (ranks := parts.place.local_size) > 1 and parts.buffer.place == "memory":
        mend = "Lower buffer.capacity, or use buffer=memmap to keep it on disk."
        require_memory(online.nbytes * ranks, f"The buffer of {ranks} processes", mend)
    return parts, online, mean_return if parts.has_demonstrations else None
