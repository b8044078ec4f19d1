"""Putting a run together. Whatever can be refused before training is refused here."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from rlx import continual, samplers
from rlx.addons import Setup
from rlx.algorithms import Algorithm, Scalars
from rlx.envs.info import info_keys
from rlx.envs.trial_episode import kept_info
from rlx.errors import ConfigError
from rlx.evaluation.best import BestPolicy
from rlx.evaluation.evaluator import Evaluator
from rlx.evaluation.fitted_q import FittedQ
from rlx.evaluation.scored_envs import ScoredEnvs
from rlx.fastpath.tricks import Tricks
from rlx.learner.schedules import Schedules
from rlx.networks import Policy, Teacher
from rlx.normalization.normalizer import defines
from rlx.reproducibility.streams import seeded_globals, stream
from rlx.run import compatibility
from rlx.run.addons import Addons
from rlx.run.algorithm import build_algorithm, device_for, learners_of
from rlx.run.boundaries import Boundaries
from rlx.run.dataset import load_dataset
from rlx.run.experience.base import Experience
from rlx.run.experience.offline import Offline
from rlx.run.experience.online import Online
from rlx.run.parts import Parts
from rlx.run.stopping import Stopping
from rlx.run.task import Task, open_task
from rlx.run.unsaved_state import UnsavedState
from rlx.run.warm_start import start_from, starting_point
from rlx.spec.env_spec import has_images, stacked
from rlx.store.checkpoints import Checkpoints
from rlx.store.folder import RunFolder
from rlx.util.metric_names import RATE
from rlx.util.progress import keeping_notices, notice
from rlx.util.schedule import Schedule, rate_ends_at
from rlx.util.secrets import as_written, marks


@dataclass(frozen=True)
class Plan:
    config: dict[str, Any]  # with every `auto` replaced by what was chosen, as in `parts`
    parts: Parts
    task: Task
    algorithm: Algorithm
    schedules: Schedules
    addons: Addons
    stopping: Stopping
    experience: Experience
    evaluator: Evaluator
    best: BestPolicy
    boundaries: Boundaries | None  # between tasks
    dataset_return: float | None
    start: dict[str, Any] | None  # what `init_from` gave
    unsaved: UnsavedState
    tricks: Tricks
    notices: list[str]  # what was said while planning, for the run's log

    @cached_property
    def metric_names(self) -> set[str]:
        """Those that the run logs, whatever its updates do."""
        scheduled = (f"schedule/{key}" for key in self.schedules.at(0))
        return {"step", RATE, *self.experience.metrics, *self.evaluator.metrics(), *scheduled}

    def kept_apart(self, scalars: Scalars) -> Scalars:
        """The algorithm's scalars, with `algo.` before any name that the run has."""
        if not (taken := self.metric_names).isdisjoint(scalars):
            scalars = {
                re.sub(r"^(.*?/)?", r"\1algo.", name, count=1) if name in taken else name: value
                for name, value in scalars.items()
            }
        self.addons.require_other_names(scalars, taken)
        return scalars


class Fitted(NamedTuple):
    """All that needs no buffer. In `parts`, only the buffer's capacity may still be `auto`."""

    parts: Parts
    task: Task
    algorithm: Algorithm
    schedules: Schedules
    addons: Addons
    stopping: Stopping
    start: dict[str, Any] | None
    tricks: Tricks


def fitted(config: dict[str, Any], given: Parts, origin: Path, teacher: Teacher | None) -> Fitted:
    """`origin` may hold a copy of the run's starting point."""
    names = {
        k: node["name"] for k, node in config.items() if isinstance(node, dict) and "name" in node
    }
    compatibility.check_sources(given, names)
    compatibility.check_tasks(given, names)
    compatibility.check_data_of_addons(given, names)
    given.checkpoint.require_direction()
    start = None
    if given.init_from is not None:
        start = starting_point(given, Checkpoints(RunFolder(origin).checkpoints))

    _bind_sampler(given, task := open_task(given, start, teacher))
    compatibility.check_rewards(given, names, task)
    observation = stacked(task.inner_spec.observation, task.wrappers.stack)
    normalizes_images = bool(given.normalization.keys.get("images"))
    given.network.check(task.inner_spec.observation, task.wrappers.stack, normalizes_images)
    if given.augments and not has_images(observation):
        raise ConfigError(
            f"augment={names['augment']} needs an image, but the observation is {observation!r}."
        )
    network = given.network.settled(observation, start and start["settings"])
    parts = replace(given, env=task.env, wrapper=task.wrappers, tasks=task.tasks, network=network)
    tricks = Tricks(parts.device.fastpath)
    algorithm, schedules = _algorithm(config, parts, task, parts.seed, tricks)
    compatibility.check_memory_of_network(algorithm, parts, names)
    compatibility.check_masking(algorithm, names)
    compatibility.check_policy(algorithm, parts, names, task)
    if start is not None:
        start_from(start, algorithm, task.spec, _settled(config, given, parts), network)
    addons, stopping = Addons(algorithm, schedules), Stopping(parts.stop)
    for name, make in parts.addons.items():
        addons.build(make, _addon_setup(name, algorithm, parts, tricks, stopping), parts.seed)
        compatibility.check_addon(addons.by_name[name], parts, names, task)
    if start is not None and addons:
        notice(f"The add-ons start afresh: {', '.join(addons.by_name)}.")
    task = _with_info_kept(task, parts, addons)
    parts = replace(parts, device=device_for(algorithm, parts, task.in_torch))
    return Fitted(parts, task, algorithm, schedules, addons, stopping, start, tricks)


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
            config, parts, task, algorithm, addons, folder
        )
        compatibility.check_memory_of_update(algorithm, parts)
        algorithm.to(parts.device.torch)
        schedules.to(parts.device.torch)
        if task.teacher is not None:
            task.teacher.policy.to(parts.device.torch)
        boundaries = None
        if parts.tasks.order:
            assert isinstance(experience, Online)
            setup = _addon_setup("continual", algorithm, parts, tricks, stopping)
            fresh = partial(_algorithm, config, parts, task, tricks=tricks)
            addons.add(_continual_method(parts, setup, experience, fresh))
            boundaries = Boundaries(parts, task.stages, experience, addons)
        for addon in addons:
            addon.to(parts.device.torch)
        addons.bind(experience)
        for learner in learners_of(algorithm, *addons):
            learner.prepare(parts.device, parts.debug, parts.optimizer, tricks, schedules)
        _warn_if_nothing_is_learnt(algorithm, config["algo"], parts.steps)

    saved = [
        algorithm.rng,
        tricks,
        task.teacher,
        *(x for addon in addons for x in (addon.setup, addon.setup.rng)),
    ]
    unsaved = UnsavedState(schedules, [algorithm, *addons], saved)
    return Plan(
        _settled(config, given, parts),
        parts,
        task,
        algorithm,
        schedules,
        addons,
        stopping,
        experience,
        evaluator,
        best,
        boundaries,
        dataset_return,
        start,
        unsaved,
        tricks,
        notices,
    )


def _settled(config: dict[str, Any], given: Parts, parts: Parts) -> dict[str, Any]:
    """The config with the keys in which `parts` differ from those that it gave."""
    settled = config | {"secrets": config["secrets"] | marks(config["secrets"])}
    for group in ("env", "wrapper", "tasks", "network", "buffer", "device"):
        node, before, after = config[group], vars(vars(given)[group]), vars(vars(parts)[group])
        settled[group] = node.copy()
        for key in (key for key in node if after.get(key) is not before.get(key)):
            if isinstance(value := after[key], dict):  # a `_target_` in it has become an object
                value = {name: (node[key] or {}).get(name, item) for name, item in value.items()}
            settled[group][key] = as_written(value)
    return settled


def _bind_sampler(parts: Parts, task: Task) -> None:
    facts = parts.gamma, task.env.clip_rewards, bool(task.tasks.order)
    parts.batch.bind(samplers.Setup(task.inner_spec, task.make_env, task.env.info_keys, *facts))


def _with_info_kept(task: Task, parts: Parts, addons: Addons) -> Task:
    """What the user lists may come late in an episode. What only an add-on names must be seen."""
    keys, required = [*task.env.info_keys, *parts.batch.info_keys], {}
    for name, addon in addons.by_name.items():
        for key in info_keys(addon.info_keys):
            if all(key.path != kept.path for kept in info_keys(keys)):
                keys, required[key.path] = (
                    [*keys, f"{key.path}:{key.summary}"],
                    f"The add-on {name}",
                )
    every_step = [
        k for k in info_keys([*keys, *parts.eval.info_keys]) if k.summary in ("sum", "max", "min")
    ]
    if task.env.action_repeat > 1 and every_step:
        raise ConfigError(
            f"With env.action_repeat, {every_step[0].path}:{every_step[0].summary} would miss "
            "the steps in between. Use :mean, or repeat actions in a wrapper that sums the entry."
        )
    if not (keys and task.make_env):
        return task
    return replace(task, info=kept_info(task.make_env, keys, required))


def _with_frame_features(task: Task, parts: Parts, algorithm: Algorithm) -> Task:
    """Buffers hold a frozen model's features, unless some part may need the frames."""
    others = parts.augments, parts.addons, parts.batch.changes_steps, parts.teacher
    if algorithm.changes_images or any(others):
        return task
    frame, device = task.inner_spec.observation, parts.device.torch
    return replace(task, features=parts.network.frame_features(frame, device))


def _facts(parts: Parts, tricks: Tricks) -> dict[str, Any]:
    return {
        "num_envs": parts.env.num_envs,
        "batch_size": parts.batch.size,
        "prioritized": parts.batch.takes_feedback,
        "pretrained": parts.init_from is not None and parts.init_warmup == "policy",
        "online": parts.learns_from != "dataset",
        "tricks": tricks,
        "stack": parts.wrapper.stack,
    }


def _algorithm(
    config: dict[str, Any], parts: Parts, task: Task, seed: int, tricks: Tricks
) -> tuple[Algorithm, Schedules]:
    facts = _facts(parts, tricks) | {"teacher": task.teacher}
    return build_algorithm(parts, task.spec, config["algo"]["name"], seed, **facts)


def _addon_setup(
    name: str, algorithm: Algorithm, parts: Parts, tricks: Tricks, stopping: Stopping
) -> Setup:
    policy, rng = algorithm.policy, stream(parts.seed, name)
    shared = algorithm.observation, policy.actions, parts.network, policy.normalizer, rng
    return Setup(
        *shared, **_facts(parts, tricks), name=name, algorithm=algorithm, stop=stopping.ask
    )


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
    stack = task.wrappers.stack
    return Evaluator(task.spec, stack, envs, settings, parts.seed, references, estimator)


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


def _warn_if_nothing_is_learnt(algorithm: Algorithm, keys: dict[str, Any], steps: int) -> None:
    if not algorithm.cadence.calls(0, steps):
        first = max(algorithm.cadence.start, algorithm.cadence.every)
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
        offline = Offline(parts, algorithm, addons.change(), parts.buffer.fixed(steps))
        if fits:
            normalizer.fit(offline.buffer.in_order())
        return parts, offline, mean_return
    if fits:
        normalizer.fit(steps.in_order())
    parts = replace(parts, buffer=parts.buffer.settled(parts.steps))
    online = Online(
        parts, algorithm, addons.change(), task, folder, steps if reads_dataset else None
    )
    return parts, online, mean_return if parts.has_demonstrations else None
