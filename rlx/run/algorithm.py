"""Building a run's algorithm, and choosing its device."""

from typing import Any

from torch import nn

from rlx.algorithms import Algorithm, Learner, Setup
from rlx.device import Device, torch_threads
from rlx.errors import ConfigError, Unsuited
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
    stack = parts.wrapper.stack
    whole, observation = (stacked(narrowed(x), stack) for x in (spec.observation, spec.for_policy))
    facts |= {"stack": stack, "privileged": whole if spec.privileged else None}
    action, mask, kind = narrowed(spec.action), parts.wrapper.mask, parts.algo.kind
    actions = ActionMap.of(action, None if mask is None else mask.path)
    if actions.kind not in kind.action_kinds:
        raise Unsuited(
            f"algo={name} acts with {' or '.join(kind.action_kinds)}, but the actions are "
            f"{actions.kind}: {action!r}.",
            algo=lambda other: actions.kind in other.action_kinds and learns_alike(other, kind),
        )

    if spec.privileged and not kind.takes_privileged:
        raise Unsuited(
            f"algo={name} has no critic that takes spec.privileged. To hide leaves, there is "
            "spec.exclude.",
            algo=lambda other: other.takes_privileged and learns_alike(other, kind),
        )

    def built(**changed: Any) -> Algorithm:
        # On one thread, since orthogonal weights come out differently on more.
        with seeded_globals(seed, "weights"), torch_threads(1):
            normalizer = parts.normalization(EnvSpec(whole, action))
            rng = stream(seed, "algorithm")
            network = parts.network.for_algorithm()
            if network.shares_inputs and spec.privileged:
                raise ConfigError("For spec.privileged, use network.share_encoder=false.")
            algorithm = parts.algo(
                Setup(observation, actions, network, normalizer, rng, **facts), **changed
            )
        if network.shares_inputs:
            _leave_to_critics(network.shared_weights(), algorithm, name)
        return algorithm

    algorithm = built()
    (schedules := Schedules()).follow(algorithm, parts.algo.keys)
    refuse_stale_values(built, parts.algo.keys)
    modes = modes_within(algorithm)
    for learner in learners_of(algorithm):
        learner.switch_modes(modes)
    if facts.get("online") and not algorithm.keeps_own_memory():
        algorithm.carry.add(algorithm.policy.initial_carry(facts["num_envs"]))
    if (teacher := facts.get("teacher")) is not None:
        algorithm.carry.add(teacher.initial_carry(facts["num_envs"]))
    return algorithm, schedules


def _leave_to_critics(shared: list[nn.Parameter], algorithm: Algorithm, name: str) -> None:
    """An actor's gradient would spoil the features that critics need: Yarats et al. (2021)."""
    head = set(algorithm.trained_policy.actor.head.parameters())
    trained = {weight for weight in shared if weight.requires_grad}
    learners = [each for each in learners_of(algorithm) if trained & set(each.descent.weights)]
    of_actor = [each for each in learners if head & set(each.descent.weights)]
    if learners and learners == of_actor:
        raise ConfigError(
            f"With network.share_encoder=true the critics train the encoder, but algo={name} has "
            "none that learn apart from its actor. PPO has algo.share_encoder for this."
        )
    for learner in of_actor:
        learner.leave_out(shared)


def learners_of(*owners: nn.Module) -> list[Learner]:
    return [module for owner in owners for module in owner.modules() if isinstance(module, Learner)]


def device_for(algorithm: Algorithm, parts: Parts, env_in_torch: bool) -> Device:
    learners, cadence = learners_of(algorithm), algorithm.cadence
    weights = sum(weight.numel() for learner in learners for weight in learner.descent.weights)
    return parts.device.settled(
        updates=cadence.calls(0, parts.steps // parts.rollout_share) * cadence.gradient_steps,
        work=weights * parts.batch.size,
        images=has_images(algorithm.observation),
        debug=parts.debug,
        env_in_torch=env_in_torch,
    )
