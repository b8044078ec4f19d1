"""`init_from`: starting from another run's policy, statistics and critics."""

import math
import re
from typing import Any

import torch
from torch import Tensor

from rlx.algorithms import Algorithm
from rlx.errors import ConfigError, DataError
from rlx.networks.encoders import Network
from rlx.networks.given import GivenNetwork
from rlx.networks.policy import refresh_copies
from rlx.run.parts import Parts
from rlx.spec import EnvSpec
from rlx.spec.options import require_match
from rlx.store import tensor_files
from rlx.store.checkpoints import Checkpoints, spec_of
from rlx.store.folder import RunFolder
from rlx.store.migrations import upgraded_start
from rlx.store.teams import of_policy
from rlx.util.config_keys import digest, setting_of, typed, within
from rlx.util.progress import notice

# A policy acts the same without these: how it explores, and how it scales rewards.
OPTIONAL = ("actor.head.log_std", "actor.head.spread", "normalizer.returns", "normalizer._extra")
SQUASH = "actor.head._extra_state"
UNITS = ("chunk", "relative_to", "relative_indices")  # of what an actor predicts
FIRST_SPREAD = 0.2


def other_parts(algorithm: dict[str, Any]) -> dict[str, Any]:
    """Of an algorithm's state, the tensors outside its policy: critics, targets, temperature."""
    return {
        name: value
        for name, value in algorithm.items()
        if isinstance(value, Tensor) and not name.startswith("policy.")
    }


def starting_point(parts: Parts, own: Checkpoints) -> dict[str, Any]:
    """The source's policy, with the settings that shape it. A run keeps a copy of its own."""
    source = str(parts.init_from)
    try:
        if own.initial.exists():
            return upgraded_start(tensor_files.load(own.initial))
    except tensor_files.Damaged as error:
        notice(f"{error}, so the policy is taken from {source} again.")
    folder = RunFolder(source)
    config = folder.read_config()
    state = Checkpoints(folder.checkpoints).chosen(parts.init_checkpoint)
    layout_seed = config["env"].get("layout_seed")

    def weights(own: dict[str, Any]) -> dict[str, Any]:
        others = other_parts(own.get("algorithm", {})) if parts.init_parts == "all" else {}
        return {"spec": own["spec"], "policy": own["policy"], "others": others}

    team = [role | weights(of_policy(state, n)) for n, role in enumerate(state.get("team", []))]
    return ({"team": team} if team else weights(state)) | {
        "settings": _settings(config),
        "normalization": config["normalization"]["name"],
        "key_order": config["wrapper"]["key_order"],
        "layout_seed": config["seed"] if layout_seed == "seed" else layout_seed,
        "source": digest(setting_of(config)),
    }


def start_for(agent: str, start: dict[str, Any]) -> dict[str, Any]:
    """Of a team, the policy that played `agent`. A single agent's policy serves any."""
    for role in start.get("team", []):
        if agent in role["agents"]:
            return {key: value for key, value in start.items() if key != "team"} | dict(role)
    if "team" in start:
        raise ConfigError(f"init_from names a run that has no agent {agent}.")
    return start


def start_from(
    start: dict[str, Any],
    algorithm: Algorithm,
    spec: EnvSpec,
    config: dict[str, Any],
    network: Network,
) -> None:
    source = f"init_from={config['init_from']}"
    try:
        require_match(spec, spec_of(start), source, observation_bounds=False)
    except DataError as error:
        raise ConfigError(str(error)) from None
    except ConfigError as error:
        raise ConfigError(f"{source} cannot be used. {error}") from None
    policy = algorithm.policy
    own = policy.state_dict()
    # A model that is fine-tuned from here on starts as the frozen one, which no checkpoint holds.
    unfrozen = {name for name in own.keys() - start["policy"].keys() if ".backbone.model." in name}
    odd = sorted(n for n in (own.keys() ^ start["policy"].keys()) - unfrozen if not _is_optional(n))
    mends, neutral = _mends(start, config, odd, algorithm), network.neutral_keys
    if mends := {key: x for key, x in mends.items() if key.removeprefix("network.") not in neutral}:
        overrides = " ".join(f"{key}={typed(value)}" for key, value in mends.items())
        hint = " A network's `neutral_keys` may differ." * isinstance(network, GivenNetwork)
        raise ConfigError(
            f"{source} has another shape of policy.{hint} To match it, add: {overrides}"
        )

    given = {name: value for name, value in start["policy"].items() if name in own}
    given.pop("normalizer._extra_state", None)  # the returns of episodes that do not go on here
    if odd:
        part = "normalization" if odd[0].startswith("normalizer") else "algo"
        raise ConfigError(
            f"{source} does not fit {part}={config[part]['name']}: only one of the two policies "
            f"has {odd[0].removesuffix('._extra_state')}."
        )
    for name, value in given.items():
        if isinstance(value, Tensor) and value.shape != own[name].shape:
            raise ConfigError(
                f"{source} does not fit: its {name} has the shape {tuple(value.shape)}, and this "
                f"run's {tuple(own[name].shape)}."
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
    if config["init_warmup"] == "policy" and "actor.head.spread.bias" in own.keys() - given.keys():
        _explore_near_the_mean(policy.actor.head, start["policy"].get("actor.head.log_std"))
    taken, left = _fitting_parts(start["others"], algorithm)
    # Twice, so that a target which is not taken follows its critic, and one which is taken stays.
    algorithm.load_state_dict(taken, strict=False)
    refresh_copies(algorithm)
    algorithm.load_state_dict(taken, strict=False)

    said = "Critics and optimisers start afresh."
    if config["init_parts"] == "all":
        names = ", ".join(dict.fromkeys(name.partition(".")[0] for name in taken))
        fresh = ", ".join([*left, "optimisers"])
        said = f"Also taken: {names or 'nothing'}. These start afresh: {fresh}."
    notice(f"The policy starts from {config['init_from']}. {said}")
    epsilon = config["algo"].get("epsilon")
    if isinstance(epsilon, float) and epsilon > 0.5:
        notice(f"With algo.epsilon={epsilon} it will act mostly at random at first. Try 0.1.")


def _mends(
    start: dict[str, Any], config: dict[str, Any], odd: list[str], algorithm: Algorithm
) -> dict[str, Any]:
    """All overrides that the source needs. `odd` names the tensors that only one policy has."""
    ours, theirs = _settings(config), start["settings"]
    mends = {key: value for key, value in theirs.items() if ours.get(key, value) != value}
    current = config["normalization"]["name"]
    wanted = start["normalization"] or current
    if wanted == "running" and algorithm.learns_from == "dataset":
        wanted = "dataset"  # which holds the same statistics
    if wanted != current and any(name.startswith("normalizer") for name in odd):
        mends["normalization"] = wanted
    of_new_options = [key for key in theirs if key not in ours and key.partition(".")[0] in mends]
    return mends | {key: theirs[key] for key in of_new_options}


def _fitting_parts(
    theirs: dict[str, Any], algorithm: Algorithm
) -> tuple[dict[str, Any], list[str]]:
    """The tensors of the parts that have the same name and shapes, and the other parts' names."""
    own, taken, left = other_parts(algorithm.state_dict()), dict[str, Any](), []
    trained = other_parts(dict(algorithm.named_parameters()))
    for part in dict.fromkeys(name.partition(".")[0] for name in trained):
        ours, given = ({n: x for n, x in each.items() if within(n, part)} for each in (own, theirs))
        if {n: x.shape for n, x in ours.items()} == {n: x.shape for n, x in given.items()}:
            taken |= given
        elif any(weight.requires_grad for name, weight in trained.items() if name in ours):
            left.append(part)
    return taken, left


@torch.no_grad()
def _explore_near_the_mean(head: Any, log_std: Tensor | None) -> None:
    """An untrained spread is about 1, which would drown the loaded policy's actions in noise."""
    head.spread.weight.zero_()
    head.spread.bias.fill_(math.log(FIRST_SPREAD))
    if log_std is not None:
        head.spread.bias.clamp_(max=log_std)


def _is_optional(name: str) -> bool:
    return re.sub(r"heads\.\d+\.", "", name).startswith(OPTIONAL)  # a nested action has several


def _settings(config: dict[str, Any]) -> dict[str, Any]:
    """The keys that must agree for the same weights to give the same actions."""
    settings = {"network": config["network"]["name"], "wrapper.stack": config["wrapper"]["stack"]}
    settings |= {f"network.{k}": v for k, v in config["network"].items() if k != "name"}
    if config["tasks"].get("label"):  # a task's label is its place among these
        settings["tasks.order"] = list(dict.fromkeys(config["tasks"]["order"]))
    settings |= {f"algo.{key}": x for key, x in config["algo"].items() if key in UNITS}
    shaping = config["normalization"].keys() & {"observations", "images", "clip"}
    return settings | {
        f"normalization.{key}": config["normalization"][key] for key in sorted(shaping)
    }
