"""`init_from`: starting from another run's policy and statistics."""

import re
from typing import Any

from rlx.algorithms import Algorithm
from rlx.errors import ConfigError, DataError
from rlx.networks.policy import refresh_copies
from rlx.spec import EnvSpec
from rlx.spec.options import require_match
from rlx.store import tensor_files
from rlx.store.checkpoints import Checkpoints, spec_of
from rlx.store.folder import RunFolder
from rlx.util.config_keys import digest, setting_of, typed
from rlx.util.progress import notice

# A policy acts the same without these: how it explores, and how it scales rewards.
OPTIONAL = ("actor.head.log_std", "actor.head.spread", "normalizer.returns", "normalizer._extra")
SQUASH = "actor.head._extra_state"


def starting_point(source: str, own: Checkpoints) -> dict[str, Any]:
    """The source's last policy, with the settings that shape it. A run keeps a copy of its own."""
    try:
        if own.initial.exists():
            return tensor_files.load(own.initial)
    except tensor_files.Damaged as error:
        notice(f"{error}, so the policy is taken from {source} again.")
    folder = RunFolder(source)
    config, state = folder.read_config(), Checkpoints(folder.checkpoints).newest()
    if state is None:
        raise ConfigError(f"init_from={source} has no checkpoint that can be read.")
    layout_seed = config["env"].get("layout_seed")
    return {
        "spec": state["spec"],
        "policy": state["policy"],
        "settings": _settings(config),
        "key_order": config["wrapper"]["key_order"],
        "layout_seed": config["seed"] if layout_seed == "seed" else layout_seed,
        "source": digest(setting_of(config)),
    }


def start_from(
    start: dict[str, Any], algorithm: Algorithm, spec: EnvSpec, config: dict[str, Any]
) -> None:
    source, ours = f"init_from={config['init_from']}", _settings(config)
    try:
        require_match(spec, spec_of(start), source, observation_bounds=False)
    except DataError as error:
        raise ConfigError(str(error)) from None
    theirs = start["settings"]
    if differing := [key for key in theirs if key in ours and ours[key] != theirs[key]]:
        mends = " ".join(f"{key}={typed(theirs[key])}" for key in differing)
        raise ConfigError(f"{source} has another shape of policy. To match it, add: {mends}")

    policy = algorithm.policy
    own = policy.state_dict()
    given = {name: value for name, value in start["policy"].items() if name in own}
    given.pop("normalizer._extra_state", None)  # the returns of episodes that do not go on here
    if odd := sorted(n for n in own.keys() ^ start["policy"].keys() if not _is_optional(n)):
        part = "normalization" if odd[0].startswith("normalizer") else "algo"
        raise ConfigError(
            f"{source} does not fit {part}={config[part]['name']}: only one of the two policies "
            f"has {odd[0].removesuffix('._extra_state')}."
        )
    if (
        "unbounded numbers" not in algorithm.action_kinds
        and SQUASH in given
        and not given[SQUASH]["squash"]
    ):
        raise ConfigError(
            f"{source} does not fit algo={config['algo']['name']}, whose actions pass through tanh."
        )
    policy.load_state_dict(own | given)
    refresh_copies(algorithm)
    notice(f"The policy starts from {config['init_from']}. Critics and optimisers start afresh.")


def _is_optional(name: str) -> bool:
    return re.sub(r"heads\.\d+\.", "", name).startswith(OPTIONAL)  # a nested action has several


def _settings(config: dict[str, Any]) -> dict[str, Any]:
    """The keys that must agree for the same weights to give the same actions."""
    settings = {"network": config["network"]["name"], "wrapper.stack": config["wrapper"]["stack"]}
    settings |= {f"network.{k}": v for k, v in config["network"].items() if k != "name"}
    shaping = config["normalization"].keys() & {"observations", "images", "clip"}
    return settings | {
        f"normalization.{key}": config["normalization"][key] for key in sorted(shaping)
    }
