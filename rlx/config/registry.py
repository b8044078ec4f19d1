"""Which component each (group, name) stands for. Shipped ones are imported when first needed."""

import inspect
import re
from collections.abc import Callable
from importlib import import_module
from types import new_class
from typing import Any

from rlx.config.scheduled_keys import hints_of, keys_for
from rlx.errors import ConfigError, nearest

Component = Callable[..., Any]

SHIPPED = {
    "algo": {
        "ppo": "algorithms.ppo:PPO",
        "dqn": "algorithms.dqn:DQN",
        "qrdqn": "algorithms.qrdqn:QRDQN",
        "pqn": "algorithms.pqn:PQN",
        "sac": "algorithms.sac:SAC",
        "tqc": "algorithms.tqc:TQC",
        "td3": "algorithms.td3:TD3",
        "crossq": "algorithms.crossq:CrossQ",
        "bc": "algorithms.bc:BC",
        "flow": "algorithms.flow:Flow",
        "dagger": "algorithms.dagger:DAgger",
        "iql": "algorithms.iql:IQL",
        "td3_bc": "algorithms.td3_bc:TD3BC",
        "rebrac": "algorithms.rebrac:ReBRAC",
        "cql": "algorithms.cql:CQL",
    },
    "env": {
        "gym": "envs.options:Gym",
        "atari": "envs.options:Atari",
        "dataset": "envs.from_dataset:FromDataset",
        "pettingzoo": "envs.games.making:PettingZoo",
        "none": "envs.options:EnvOption",
    },
    "wrapper": {"none": "envs.wrappers:Wrappers", "atari": "envs.wrappers:AtariWrappers"},
    "spec": {"infer": "spec.options:Infer", "declared": "spec.options:Declared"},
    "dataset": {
        "none": "datasets.options:DatasetOption",
        "minari": "datasets.options:Minari",
        "demo": "datasets.options:Demo",
    },
    "buffer": {
        "rollout": "buffers.options:Rollout",
        "replay": "buffers.options:Replay",
        "memmap": "buffers.options:Memmap",
    },
    "batch": {
        "transitions": "samplers.uniform:Transitions",
        "nstep": "samplers.uniform:NStep",
        "slices": "samplers.uniform:Slices",
        "episodes": "samplers.uniform:Episodes",
        "prioritized": "samplers.prioritized:Prioritized",
        "hindsight": "samplers.hindsight:Hindsight",
    },
    "normalization": {
        "none": "normalization:Normalizer",
        "running": "normalization:RunningNormalizer",
        "dataset": "normalization:DatasetNormalizer",
    },
    "network": {
        "auto": "networks.options:Auto",
        "residual": "networks.options:Residual",
        "gru": "networks.options:Gru",
        "lstm": "networks.options:Lstm",
    },
    "augment": {
        "none": "networks.augment:Augment",
        "shift": "networks.augment:Shift",
        "crop": "networks.augment:Crop",
        "color": "networks.augment:Color",
    },
    "optimizer": {
        "adam": "learner.optimizers:Adam",
        "rmsprop": "learner.optimizers:RMSprop",
        "sgd": "learner.optimizers:SGD",
    },
    "tasks": {
        "none": "envs.tasks.options:Tasks",
        "sequence": "envs.tasks.options:Sequence",
        "mixture": "envs.tasks.options:Mixture",
    },
    "continual": {
        "none": "continual.base:Method",
        "l2": "continual.l2:L2",
        "ewc": "continual.ewc:EWC",
        "cloning": "continual.cloning:Cloning",
        "shrink_perturb": "continual.shrink_perturb:ShrinkPerturb",
    },
    "opponents": {
        "none": "envs.games.opponents:Opponents",
        "self": "envs.games.opponents:Itself",
        "pool": "envs.games.opponents:Pool",
        "random": "envs.games.opponents:Random",
    },
    "addon": {
        "rnd": "addons.rnd:RND",
        "episodic": "addons.episodic:Episodic",
        "constraint": "addons.constraint:Constraint",
        "gail": "addons.gail:GAIL",
    },
    "device": dict.fromkeys(("auto", "cpu", "cuda", "mps"), "device:Device"),
    "logger": {
        "wandb": "loggers.weights_and_biases:WeightsAndBiases",
        "tensorboard": "loggers.tensorboard:TensorBoard",
        "none": "loggers.logger:Logger",
    },
}
ADDON = "addon"  # a run has any number of these, under `addons`, and one option of each group
GROUPS = tuple(group for group in SHIPPED if group != ADDON)
# What a user's component must have, for each group that takes them.
OPEN = {
    "algo": ("learns_from", "action_kinds", "update"),
    "network": ("encoder",),
    "augment": ("apply",),
    "optimizer": ("moments", "elementwise", "factors", "move"),
    "spec": (),
    "batch": ("sample",),
    "normalization": ("state_dict", "reward", "observe", "fit"),
    "continual": ("state_dict", "calls_policy", "end_task", "before_step", "penalty"),
    "addon": ("state_dict", "learns_from", "batch", "update", "term", "evaluated"),
}
# These take, before their keys, an argument that is known only once the specs are.
DEFERRED = ("algo", "normalization", "continual", "addon")

_registered: dict[str, dict[str, Component]] = {group: {} for group in SHIPPED}


def register(group: str, name: str, component: Component) -> None:
    """Makes `group=name` choose `component`, whose parameters become the option's keys."""
    if group == "image":  # no group, but a value of `network.image`
        from rlx.networks.options import register_image_encoder

        register_image_encoder(name, component)
        return
    if group not in OPEN:
        hint = nearest(group, [*OPEN, "image"])
        raise ConfigError(f"Components cannot be registered for {group!r}. {hint}")
    if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
        raise ConfigError(f"{name!r} cannot be an option's name. Use letters, digits, _ and -.")
    if name in SHIPPED[group]:
        raise ConfigError(f"{group}={name} is shipped with rlx. Choose another name.")
    if not callable(component):
        raise ConfigError(f"{group}={name} must be a class, not {component!r}.")
    if missing := [need for need in OPEN[group] if not hasattr(component, need)]:
        raise ConfigError(
            f"{component!r} lacks {', '.join(missing)}, which the {group} group needs."
        )
    # Defining a class again, as a notebook's cell does, is fine. Taking another's name is not.
    if (earlier := _registered[group].get(name)) and _identity(earlier) != _identity(component):
        raise ConfigError(f"{group}={name} is already registered, as {_identity(earlier)}.")
    _registered[group][name] = component


def registered(group: str) -> dict[str, Component]:
    return _registered[group]


def names(group: str) -> list[str]:
    return [*SHIPPED[group], *_registered[group]]


def component(group: str, name: str) -> Component:
    if name in _registered[group]:
        return _registered[group][name]
    module, _, attribute = SHIPPED[group][name].partition(":")
    found: Component = getattr(import_module(f"rlx.{module}"), attribute)
    return found


def completed(group: str, name: str) -> Any:
    """The component with its group's whole interface, of which a user's needs only a part."""
    from rlx.networks import Network
    from rlx.networks.given import GivenNetwork
    from rlx.samplers import Sampler

    own: Any = component(group, name)
    bases = {"batch": (own, Sampler), "network": (GivenNetwork, own, Network)}
    is_whole = name in SHIPPED[group] or group not in bases
    return own if is_whole else new_class(own.__name__, bases[group])


def parameters(group: str, name: str) -> dict[str, inspect.Parameter]:
    """The option's keys."""
    return parameters_of(component(group, name), skipped=group in DEFERRED)


def parameters_of(target: Component, skipped: int = 0) -> dict[str, inspect.Parameter]:
    hints, every = hints_of(target), list(inspect.signature(target).parameters.values())
    return {
        key: parameter.replace(name=key, annotation=hint)
        for parameter in every[skipped:]
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        for key, hint in keys_for(parameter.name, hints.get(parameter.name, Any)).items()
    }


def _identity(component: Component) -> str:
    return f"{component.__module__}.{getattr(component, '__qualname__', component)}"
