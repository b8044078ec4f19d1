"""Building a run's algorithm, and placing it on the device."""

from functools import partial
from typing import Any

from rlx.algorithms import Algorithm, Learner, Setup
from rlx.device import torch_threads
from rlx.fastpath.tricks import Tricks
from rlx.learner.schedules import Schedules
from rlx.networks import ActionMap
from rlx.networks.encoders import Auto, Gru, Lstm
from rlx.networks.given import GivenNetwork, modes_within
from rlx.reproducibility.streams import seeded_globals, stream
from rlx.run.compatibility import UnsuitedActions
from rlx.run.parts import Parts, PolicyParts, class_of
from rlx.run.stale_values import refuse_stale_values
from rlx.spec import EnvSpec
from rlx.spec.env_spec import has_images, narrowed, stacked


def build_algorithm(
    parts: PolicyParts,
    spec: EnvSpec,
    name: str,
    *,
    seed: int,
    num_envs: int,
    batch_size: int,
    **flags: bool,
) -> Algorithm:
    """On the CPU. `spec` is of one frame, as a `Task` has it. `flags` are those of `Setup`."""
    observation = stacked(narrowed(spec.observation), parts.wrapper.stack)
    action = narrowed(spec.action)
    mask, kinds = parts.wrapper.mask, class_of(parts.algo).action_kinds
    actions = ActionMap.of(action, None if mask is None else mask.path)
    if actions.kind not in kinds:
        raise UnsuitedActions(
            f"algo={name} acts with {' or '.join(kinds)}, but the actions are {actions.kind}: "
            f"{action!r}.",
            actions.kind,
        )
    is_shipped = type(parts.network) in (Auto, Gru, Lstm)
    network = parts.network if is_shipped else GivenNetwork(parts.network)

    def built(**changed: Any) -> Algorithm:
        # On one thread, since orthogonal weights come out differently on more.
        with seeded_globals(seed, "weights"), torch_threads(1):
            normalizer = parts.normalization(EnvSpec(observation, action))
            sizes, rng = (num_envs, batch_size), stream(seed, "algorithm")
            setup = Setup(observation, actions, network, normalizer, rng, *sizes, **flags)
            return partial(parts.algo, **changed)(setup)

    algorithm, keys = built(), getattr(parts.algo, "keywords", {})
    schedules = Schedules(algorithm, keys.values())
    refuse_stale_values(built, keys)
    algorithm._schedules = schedules
    modes = modes_within(algorithm)
    for learner in learners_of(algorithm):
        learner.switch_modes(modes)
    return algorithm


def learners_of(algorithm: Algorithm) -> list[Learner]:
    return [module for module in algorithm.modules() if isinstance(module, Learner)]


def settle_device(algorithm: Algorithm, parts: Parts, env_in_torch: bool) -> None:
    learners = learners_of(algorithm)
    weights = sum(weight.numel() for learner in learners for weight in learner.descent.weights)
    cadence = algorithm.cadence
    parts.device.settle(
        updates=cadence.calls(0, parts.steps) * cadence.gradient_steps,
        work=weights * parts.batch.size,
        images=has_images(algorithm.observation),
        debug=parts.debug,
        env_in_torch=env_in_torch,
    )


def place(algorithm: Algorithm, parts: Parts, tricks: Tricks) -> None:
    algorithm.to(parts.device.torch)
    algorithm._tricks = tricks
    algorithm._schedules.to(parts.device.torch)
    for learner in learners_of(algorithm):
        learner._schedules = algorithm._schedules or None
        learner.prepare(parts.device, parts.debug, parts.optimizer, tricks)
