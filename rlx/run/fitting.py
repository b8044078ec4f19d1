"""Fitting a run's env, algorithm and add-ons to each other, which needs no buffer."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rlx import samplers
from rlx.addons import Setup
from rlx.algorithms import Algorithm
from rlx.envs.info import info_keys
from rlx.envs.trial_episode import kept_info
from rlx.errors import ConfigError
from rlx.fastpath.tricks import Tricks
from rlx.learner.schedules import Schedules
from rlx.networks import Teacher
from rlx.reproducibility.streams import stream
from rlx.run import compatibility
from rlx.run.addons import Addons
from rlx.run.algorithm import build_algorithm, device_for
from rlx.run.parts import Parts
from rlx.run.stopping import Stopping
from rlx.run.task import Task, open_task
from rlx.run.warm_start import start_from, starting_point
from rlx.spec.env_spec import has_images, stacked
from rlx.store.checkpoints import Checkpoints
from rlx.store.folder import RunFolder
from rlx.util.progress import notice
from rlx.util.secrets import as_written, marks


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
    algorithm, schedules = new_algorithm(config, parts, task, parts.seed, tricks)
    compatibility.check_memory_of_network(algorithm, parts, names)
    compatibility.check_masking(algorithm, names)
    compatibility.check_policy(algorithm, parts, names, task)
    if start is not None:
        start_from(start, algorithm, task.spec, settled_config(config, given, parts), network)
    addons, stopping = Addons(algorithm, schedules), Stopping(parts.stop)
    for name, make in parts.addons.items():
        addons.build(make, addon_setup(name, algorithm, parts, tricks, stopping), parts.seed)
        compatibility.check_addon(addons.by_name[name], parts, names, task)
    if start is not None and addons:
        notice(f"The add-ons start afresh: {', '.join(addons.by_name)}.")
    task = _with_info_kept(task, parts, addons)
    parts = replace(parts, device=device_for(algorithm, parts, task.in_torch))
    return Fitted(parts, task, algorithm, schedules, addons, stopping, start, tricks)


def settled_config(config: dict[str, Any], given: Parts, parts: Parts) -> dict[str, Any]:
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


def new_algorithm(
    config: dict[str, Any], parts: Parts, task: Task, seed: int, tricks: Tricks
) -> tuple[Algorithm, Schedules]:
    facts = _facts(parts, tricks) | {"teacher": task.teacher}
    return build_algorithm(parts, task.spec, config["algo"]["name"], seed, **facts)


def addon_setup(
    name: str, algorithm: Algorithm, parts: Parts, tricks: Tricks, stopping: Stopping
) -> Setup:
    policy, rng = algorithm.policy, stream(parts.seed, name)
    shared = algorithm.observation, policy.actions, parts.network, policy.normalizer, rng
    return Setup(
        *shared, **_facts(parts, tricks), name=name, algorithm=algorithm, stop=stopping.ask
    )
