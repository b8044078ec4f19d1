"""Fitting a run's env, algorithm and add-ons to each other, which needs no buffer."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rlx import samplers
from rlx.addons import Setup
from rlx.algorithms import Algorithm
from rlx.envs.info import info_keys
from rlx.envs.trial_episode import info_examples, kept_info
from rlx.errors import ConfigError
from rlx.fastpath.tricks import Tricks
from rlx.learner.schedules import Schedules
from rlx.networks import Teacher
from rlx.reproducibility.streams import stream
from rlx.run import compatibility
from rlx.run.addons import Addons
from rlx.run.algorithm import build_algorithm, device_for
from rlx.run.parts import Parts
from rlx.run.ranks import sharing
from rlx.run.stopping import Stopping
from rlx.run.task import Task, open_task
from rlx.run.warm_start import start_from, starting_point
from rlx.spec.env_spec import has_images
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
    compatibility.check_one_agent(given)
    check_choices(config, given)
    start = start_of(given, origin)
    task = open_task(given, start, teacher)
    network = given.network.settled(task.stacked_observation, start and start["settings"])
    parts = replace(given, env=task.env, wrapper=task.wrappers, tasks=task.tasks, network=network)
    shared = Stopping(parts.stop), Tricks(parts.device.fastpath)
    fit = fitted_to(task, config, given, parts, start, *shared)
    if (keys := wanted_info(task, parts, fit.addons)) and task.make_env:
        task = replace(task, info=kept_info(info_examples(task.make_env), *keys))
    parts = replace(parts, device=device_for(fit.algorithm, parts, task.in_torch))
    sharing.require_devices(parts)
    return fit._replace(parts=parts, task=task)


def check_choices(config: dict[str, Any], given: Parts) -> None:
    """What needs no env."""
    names = _names(config)
    compatibility.check_sources(given, names)
    compatibility.check_tasks(given, names)
    compatibility.check_data_of_addons(given, names)
    given.checkpoint.require_direction()


def start_of(parts: Parts, origin: Path) -> dict[str, Any] | None:
    if parts.init_from is None:
        return None
    return starting_point(parts, Checkpoints(RunFolder(origin).checkpoints))


def fitted_to(
    task: Task,
    config: dict[str, Any],
    given: Parts,
    parts: Parts,
    start: dict[str, Any] | None,
    stopping: Stopping,
    tricks: Tricks,
) -> Fitted:
    """An algorithm and its add-ons. `parts` are those `given`, with the env and network settled."""
    names, network = _names(config), parts.network
    _bind_sampler(parts, task)
    compatibility.check_rewards(parts, names, task)
    normalizes_images = bool(parts.normalization.keys.get("images"))
    network.check(task.inner_spec.observation, task.wrappers.stack, normalizes_images)
    if parts.augments and not has_images(observation := task.stacked_observation):
        raise ConfigError(
            f"augment={names['augment']} needs an image, but the observation is {observation!r}."
        )
    algorithm, schedules = new_algorithm(config, parts, task, parts.seed, tricks)
    if parts.place.size > 1:
        totals = {"num_envs": parts.run_envs or parts.env.num_envs}
        totals["batch_size"] = parts.batch.size * parts.place.size
        whole = new_algorithm(config, parts, task, parts.seed, tricks, **totals)[0]
        sharing.keep_cadence(algorithm, whole, parts, names["algo"])
    compatibility.check_memory_of_network(algorithm, parts, names)
    compatibility.check_masking(algorithm, names)
    compatibility.check_policy(algorithm, parts, names, task)
    if start is not None:
        start_from(start, algorithm, task.spec, settled_config(config, given, parts), network)
    addons = Addons(algorithm, schedules)
    for name, make in parts.addons.items():
        addons.build(make, addon_setup(name, algorithm, parts, tricks, stopping), parts.seed)
        compatibility.check_addon(addons.by_name[name], parts, names, task)
    if start is not None and addons:
        notice(f"The add-ons start afresh: {', '.join(addons.by_name)}.")
    return Fitted(parts, task, algorithm, schedules, addons, stopping, start, tricks)


def settled_config(config: dict[str, Any], given: Parts, parts: Parts) -> dict[str, Any]:
    """The config with the keys in which `parts` differ from those that it gave."""
    settled = config | {"secrets": config["secrets"] | marks(config["secrets"])}
    for group in ("env", "agents", "wrapper", "tasks", "network", "buffer", "device"):
        node, before, after = config[group], vars(vars(given)[group]), vars(vars(parts)[group])
        settled[group] = node.copy()
        for key in (key for key in node if after.get(key) is not before.get(key)):
            if isinstance(value := after[key], dict):  # a `_target_` in it has become an object
                value = {name: (node[key] or {}).get(name, item) for name, item in value.items()}
            settled[group][key] = as_written(value)
    return settled


def _names(config: dict[str, Any]) -> dict[str, str]:
    return {
        k: node["name"] for k, node in config.items() if isinstance(node, dict) and "name" in node
    }


def _bind_sampler(parts: Parts, task: Task) -> None:
    facts = parts.gamma, task.env.clip_rewards, bool(task.tasks.order)
    parts.batch.bind(samplers.Setup(task.inner_spec, task.make_env, task.env.info_keys, *facts))


def wanted_info(
    task: Task, parts: Parts, addons: Addons
) -> tuple[list[str], dict[str, str]] | None:
    """The keys that steps must keep, and who requires those that must be seen in a trial.

    What the user lists may come late in an episode. What only an add-on names may not.
    """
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
    return (keys, required) if keys else None


def _facts(parts: Parts, tricks: Tricks) -> dict[str, Any]:
    return {
        "num_envs": parts.env.num_envs,
        "run_envs": parts.run_envs,
        "batch_size": parts.batch.size,
        "prioritized": parts.batch.takes_feedback,
        "pretrained": parts.init_from is not None and parts.init_warmup == "policy",
        "online": parts.learns_from != "dataset",
        "tricks": tricks,
        "stack": parts.wrapper.stack,
    }


def new_algorithm(
    config: dict[str, Any], parts: Parts, task: Task, seed: int, tricks: Tricks, **changed: int
) -> tuple[Algorithm, Schedules]:
    facts = _facts(parts, tricks) | {"teacher": task.teacher, **changed}
    return build_algorithm(parts, task.spec, config["algo"]["name"], seed, **facts)


def addon_setup(
    name: str, algorithm: Algorithm, parts: Parts, tricks: Tricks, stopping: Stopping
) -> Setup:
    policy, rng = algorithm.policy, stream(parts.seed, name)
    shared = algorithm.observation, policy.actions, parts.network, policy.normalizer, rng
    return Setup(
        *shared, **_facts(parts, tricks), name=name, algorithm=algorithm, stop=stopping.ask
    )
