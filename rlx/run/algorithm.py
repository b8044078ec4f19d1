"""Building a run's algorithm, and choosing its device."""

from typing import Any

from torch import nn

from rlx.algorithms import Algorithm, Learner, Setup
from rlx.device import Device, torch_threads
from rlx.errors import Unsuited
from rlx.learner.schedules import Schedules
from rlx.networks import ActionMap
from rlx.networks.given import modes_within
from rlx.reproducibility.streams import seeded_globals, stream
from rlx.run.compatibility import learns_alike
from rlx.run.parts import Parts, PolicyParts
from rlx.run.stale_values import refuse_stale_values
from rlx.spec import EnvSpec
from rlx.spec.env_spec import has_images, narrowed, stacked


def build_algorithm(
    parts: PolicyParts, spec: EnvSpec, name: str, seed: int, **facts: Any
) -> tuple[Algorithm, Schedules]:
    """On the CPU. `spec` is of one frame, as a `Task` has it. `facts` are the rest of `Setup`."""
    observation = stacked(narrowed(spec.observation), parts.wrapper.stack)
    action, mask, kind = narrowed(spec.action), parts.wrapper.mask, parts.algo.kind
    actions = ActionMap.of(action, None if mask is None else mask.path)
    if actions.kind not in kind.action_kinds:
        raise Unsuited(
            f"algo={name} acts with {' or '.join(kind.action_kinds)}, but the actions are "
            f"{actions.kind}: {action!r}.",
            algo=lambda other: actions.kind in other.action_kinds and learns_alike(other, kind),
        )

    def built(**changed: Any) -> Algorithm:
        # On one thread, since orthogonal weights come out differently on more.
        with seeded_globals(seed, "weights"), torch_threads(1):
            normalizer = parts.normalization(EnvSpec(observation, action))
            rng = stream(seed, "algorithm")
            setup = Setup(observation, actions, parts.network, normalizer, rng, **facts)
            return parts.algo(setup, **changed)

    algorithm = built()
    (schedules := Schedules()).follow(algorithm, parts.algo.keys)
    refuse_stale_values(built, parts.algo.keys)
    modes = modes_within(algorithm)
    for learner in learners_of(algorithm):
        learner.switch_modes(modes)
    if facts.get("online") and not algorithm.keeps_own_memory():
        algorithm.carry.add(algorithm.policy.initial_carry(facts["num_envs"]))
    return algorithm, schedules


def learners_of(*owners: nn.Module) -> list[Learner]:
    return [module for owner in owners for module in owner.modules() if isinstance(module, Learner)]


def device_for(algorithm: Algorithm, parts: Parts, env_in_torch: bool) -> Device:
    learners, cadence = learners_of(algorithm), algorithm.cadence
    weights = sum(weight.numel() for learner in learners for weight in learner.descent.weights)
    return parts.device.settled(
        updates=cadence.calls(0, parts.steps) * cadence.gradient_steps,
        work=weights * parts.batch.size,
        images=has_images(algorithm.observation),
        debug=parts.debug,
        env_in_torch=env_in_torch,
    )
