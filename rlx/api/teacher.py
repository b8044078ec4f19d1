"""`teacher=RUN`: rebuilding that run's policy, from its folder or from the student's copy."""

from pathlib import Path
from typing import Any

import yaml

from rlx.api.load import POLICY_GROUPS, rebuilt_policy
from rlx.errors import ConfigError, UserError
from rlx.networks import Teacher
from rlx.store import tensor_files
from rlx.store.checkpoints import Checkpoints, spec_of
from rlx.store.folder import RunFolder
from rlx.store.migrations import migrated
from rlx.util.config_keys import digest, flat, setting_of, targets, typed
from rlx.util.progress import notice

# They change what an observation or an action means, and not its spec.
SHARED_ENV_KEYS = ("action_repeat", "frame_skip")


def teacher_for(config: dict[str, Any], origin: Path) -> Teacher | None:
    """`origin` may hold a copy of it."""
    if config["teacher"] is None:
        return None
    try:
        saved = saved_teacher(config["teacher"], Checkpoints(RunFolder(origin).checkpoints))
        own = migrated(yaml.safe_load(saved["config"]))
        _require_alike(own, config)
        policy, spec = rebuilt_policy(own | {"imports": config["imports"], "secrets": {}}, saved)
    except UserError as error:
        raise ConfigError(f"teacher={config['teacher']} cannot be used. {error}") from None
    stacks = own["wrapper"]["stack"], config["wrapper"]["stack"]
    return Teacher(policy.eval().requires_grad_(False), spec, *stacks, saved)


def saved_teacher(run: str, own: Checkpoints) -> dict[str, Any]:
    try:
        if own.teacher.exists():
            return tensor_files.load(own.teacher)
    except tensor_files.Damaged as error:
        notice(f"{error}, so the teacher is taken from {run} again.")
    folder = RunFolder(run)
    config, state = folder.read_config(), Checkpoints(folder.checkpoints).chosen("last")
    spec_of(state)  # which refuses a team
    layout_seed = config["env"].get("layout_seed")
    return {key: state[key] for key in ("spec", "policy", "step")} | {
        "config": yaml.safe_dump(config, sort_keys=False),
        "layout_seed": config["seed"] if layout_seed == "seed" else layout_seed,
        "source": digest(setting_of(config)),
    }


def _require_alike(teacher: dict[str, Any], student: dict[str, Any]) -> None:
    """The teacher acts in the student's env. Its config runs no code that the student's lacks."""
    theirs, ours = (_view(config) for config in (teacher, student))
    if lacking := [f"{key}={value}" for key, value in theirs.items() if ours.get(key) != value]:
        raise ConfigError(f"It was trained with {' '.join(lacking)}, which this run needs too.")
    if (stack := teacher["wrapper"]["stack"]) > student["wrapper"]["stack"]:
        raise ConfigError(f"It sees {stack} frames, so this run needs wrapper.stack={stack}.")
    groups = {group: teacher[group] for group in POLICY_GROUPS}
    if foreign := sorted(set(targets(groups)) - set(targets(student))):
        raise ConfigError(f"Its config would run {foreign[0]}, which this run's does not name.")
    added = student["wrapper"]["apply"].keys() - teacher["wrapper"]["apply"].keys()
    if added := {name for name in added if _may_change_leaves(student["wrapper"]["apply"][name])}:
        notice(
            f"The teacher was trained without the wrappers {', '.join(sorted(added))}. They must "
            "leave its leaves and the actions as they are."
        )


def _view(config: dict[str, Any]) -> dict[str, str]:
    wrapper = {k: x for k, x in config["wrapper"].items() if k not in ("stack", "key_order")}
    wrapper["apply"] = {name: each for name, each in wrapper["apply"].items() if each}
    env = {key: config["env"][key] for key in SHARED_ENV_KEYS if key in config["env"]}
    view = flat({"env": env, "wrapper": wrapper})
    view["spec.action_mask"] = typed(config["spec"].get("action_mask"))
    if config["tasks"].get("label"):  # a task's label is its place among these
        view["tasks.order"] = typed(list(dict.fromkeys(config["tasks"]["order"])))
    return {key.removesuffix(".name"): x for key, x in view.items() if key != "wrapper.apply"}


def _may_change_leaves(wrapper: dict[str, Any] | None) -> bool:
    return wrapper is not None and wrapper.get("_target_") != "rlx.envs.PartialState"
