"""Refusing parts that do not fit together."""

import copy
from collections.abc import Callable
from typing import Any

import torch

from rlx.addons import Addon
from rlx.addons.base import SOURCES
from rlx.algorithms import Algorithm
from rlx.continual import Method
from rlx.envs.games.teams import AgentSettings
from rlx.errors import ConfigError, Unsuited
from rlx.networks import Carry
from rlx.networks.policy import MEMORY
from rlx.normalization.normalizer import defines
from rlx.reproducibility.streams import seeded_globals, stream
from rlx.run.parts import Parts
from rlx.run.task import Task
from rlx.spec import tree
from rlx.spec.env_spec import tensor_leaves
from rlx.util.memory import require_memory
from rlx.util.progress import notice

ROWS = 4


def check_sources(parts: Parts, names: dict[str, str]) -> None:
    """Checks what needs no spec, before any data is recorded or downloaded."""
    algo, learns_from = f"algo={names['algo']}", parts.learns_from
    has_dataset = parts.dataset.exists
    kind, share, normalizer = parts.algo.kind, parts.batch.offline_share, parts.normalization.kind
    fits, observes = defines(normalizer, "fit"), defines(normalizer, "observe")

    if learns_from == "dataset":
        if not has_dataset:
            raise ConfigError(f"{algo} learns from a dataset. Add dataset=minari dataset.id=...")
        if observes and not fits:
            raise Unsuited(
                f"normalization={names['normalization']} follows an env, but {algo} learns from a "
                "dataset.",
                normalization=lambda other: defines(other, "fit"),
            )
    else:
        if not parts.env.exists:
            raise ConfigError(f"{algo} learns by acting, which env=none forbids. Use env=gym.")
        if fits and not (observes or has_dataset or parts.init_from):
            raise Unsuited(
                f"normalization={names['normalization']} needs a dataset.",
                normalization=lambda other: defines(other, "observe"),
            )
        is_used = share is not None or parts.eval.offline or fits or parts.env.needs_dataset
        if has_dataset and not (is_used or parts.has_demonstrations):
            raise Unsuited(
                f"{algo} learns by acting, and would ignore dataset={names['dataset']}."
                + " To learn from both, add batch.offline_share=0.5." * (learns_from == "replay"),
                dataset=lambda other: not other.exists,
                algo=lambda other: other.learns_from == "dataset",
            )
    if share is not None and learns_from != "replay":
        raise Unsuited(
            f"batch.offline_share mixes a dataset with replay, which {algo} does not have.",
            algo=lambda other: other.learns_from == "replay" or other.goes_online,
        )
    if not has_dataset and (share or parts.eval.offline):
        key = "batch.offline_share" if share else "eval.offline"
        raise ConfigError(f"{key} needs a dataset. Add dataset=minari dataset.id=...")
    if parts.env.needs_dataset and not has_dataset:
        raise ConfigError("env=dataset needs a dataset. Use dataset=minari, or env=gym.")

    if kind.needs_teacher and parts.teacher is None:
        raise ConfigError(f"{algo} learns from another run's policy. Add teacher=RUN.")
    if parts.teacher is not None and not kind.needs_teacher:
        raise Unsuited(f"{algo} would ignore teacher.", algo=lambda other: other.needs_teacher)
    if kind.needs_teacher and share is not None:
        raise ConfigError(f"A dataset has no teacher's labels, so {algo} takes no offline_share.")

    if parts.wrapper.mask and not kind.takes_masks:
        raise Unsuited(
            f"{algo} would ignore spec.action_mask.",
            algo=lambda other: other.takes_masks and learns_alike(other, kind),
        )
    if parts.env.info_keys and learns_from == "dataset":
        raise ConfigError(
            f"env.info_keys is for steps that a run takes itself, but {algo} learns from a "
            "dataset. To score such entries, use eval.info_keys."
        )
    if parts.buffer.is_replay == (learns_from == "rollouts"):
        raise Unsuited(
            f"{algo} cannot learn from buffer={names['buffer']}.",
            buffer=lambda other: other.is_replay != parts.buffer.is_replay,
        )
    if not parts.batch.suits(kind, learns_from):
        raise Unsuited(
            f"{algo} cannot learn from batch={names['batch']}.",
            batch=lambda other: other.suits(kind, learns_from),
        )


def check_one_agent(parts: Parts) -> None:
    if parts.agents != AgentSettings() or parts.opponents.exist:
        key = "opponents" if parts.opponents.exist else "agents"
        raise ConfigError(f"The {key} keys are for several agents. Add env=pettingzoo env.id=...")


def learns_alike(one: type[Algorithm], other: type[Algorithm]) -> bool:
    return (one.learns_from == "dataset") == (other.learns_from == "dataset")


def check_tasks(parts: Parts, names: dict[str, str]) -> None:
    tasks = f"tasks={names['tasks']}"
    if parts.tasks.order and parts.learns_from == "dataset":
        raise ConfigError(
            f"{tasks} changes the envs that a run acts in, but algo={names['algo']} learns from a "
            "dataset. To score variants, use tasks=none eval.variants=[...]."
        )
    if parts.continual.kind is not Method and not parts.tasks.in_turn:
        raise Unsuited(
            f"continual={names['continual']} acts between tasks, which {tasks} does not have.",
            tasks=lambda other: other.in_turn,
            continual=lambda other: other is Method,
        )


def check_data_of_addons(parts: Parts, names: dict[str, str]) -> None:
    for name, addon in parts.addons.items():
        _check_data_of_addon(name, addon.kind, parts, names)


def _check_data_of_addon(name: str, kind: type[Addon], parts: Parts, names: dict[str, str]) -> None:
    sources = [source for source in SOURCES if source in kind.learns_from]
    if parts.learns_from not in sources:
        raise Unsuited(
            f"The add-on {name} needs {' or '.join(sources)}, but algo={names['algo']} learns "
            f"from {parts.learns_from.replace('dataset', 'a dataset')}.",
            algo=lambda other: other.learns_from in sources,
        )
    if kind.needs_dataset and not parts.dataset.exists:
        raise ConfigError(f"The add-on {name} needs a dataset. Add dataset=minari dataset.id=...")


def check_rewards(parts: Parts, names: dict[str, str], task: Task) -> None:
    if task.dataset is None or not (lacking := task.dataset.without_rewards()):
        return
    is_learnt_from = parts.learns_from == "dataset" or parts.batch.offline_share
    if is_learnt_from and parts.algo.kind.needs_rewards:
        raise Unsuited(
            f"The dataset {lacking[0]} has no rewards, which algo={names['algo']} needs. An "
            "algorithm of your own can declare needs_rewards = False.",
            algo=lambda other: other.learns_from == "dataset" and not other.needs_rewards,
        )


def check_addon(addon: Addon, parts: Parts, names: dict[str, str], task: Task) -> None:
    name = f"The add-on {addon.setup.name}"
    if isinstance(addon.info_keys, str):
        raise ConfigError(f"{name} must have a list as its info_keys: [{addon.info_keys!r}].")
    if addon.follows_episodes and any(stage.longest_turn for stage in task.stages):
        raise ConfigError(
            f"{name} follows whole episodes, but tasks={names['tasks']} pauses long ones. "
            "Add tasks.turn_steps=null."
        )
    if addon.info_keys and (parts.learns_from == "dataset" or parts.batch.offline_share):
        raise ConfigError(
            f"{name} needs the env's info, which a dataset's steps lack. Use an algorithm that "
            "learns by acting, without batch.offline_share."
        )
    if addon.has("loss") and addon.calls_policy and addon.policy.has_memory:
        raise ConfigError(
            f"{name} has a loss on single steps, but network={names['network']} has memory. Use "
            "network=auto, or if the loss never calls the policy, set calls_policy = False."
        )


def check_memory_of_network(algorithm: Algorithm, parts: Parts, names: dict[str, str]) -> None:
    if not algorithm.policy.has_memory:
        return
    network, online = f"network={names['network']}", parts.learns_from != "dataset"
    if not algorithm.takes_memory(online):
        raise Unsuited(
            f"algo={names['algo']} cannot train {network}, which has memory.",
            algo=lambda other: other.takes_memory(online) and learns_alike(other, parts.algo.kind),
        )
    if parts.continual.kind.calls_policy:
        raise Unsuited(
            f"continual={names['continual']} asks the policy about single steps, but {network} "
            "has memory.",
            continual=lambda other: not other.calls_policy,
        )
    samples_them = algorithm.takes_sequences and parts.learns_from != "rollouts"
    if samples_them and parts.batch.layout != "sequences":
        raise Unsuited(
            f"{network} learns from sequences.", batch=lambda other: other.layout == "sequences"
        )
    if not algorithm.policy.initial_carry(1)[MEMORY].numel():
        raise ConfigError(f"The encoder of {network} is recurrent, so it needs a memory_size.")


def check_masking(algorithm: Algorithm, names: dict[str, str]) -> None:
    if algorithm.policy.actions.mask_path and algorithm.policy.actor.masking is None:
        raise ConfigError(
            f"algo={names['algo']} takes masks, but its actor would ignore them. "
            "Make it as Actor(encoder, head, setup.actions)."
        )


def check_memory_of_update(algorithm: Algorithm, parts: Parts) -> None:
    """A lower bound, from the optimiser's state and from one batch's inputs and activations."""
    if parts.device.torch.type != "cpu":
        return
    trained = sum(weight.nbytes for weight in algorithm.parameters() if weight.requires_grad)
    size = (1 + parts.optimizer.moments) * trained
    require_memory(size, "Training this network", "Lower network.hidden.")
    rows = parts.batch.size
    if algorithm.learns_from == "rollouts":
        rows = min(rows, algorithm.cadence.every)
    layers = [m for m in algorithm.policy.modules() if isinstance(m, torch.nn.Linear)]
    numbers = sum(leaf.shape.numel() for leaf in tensor_leaves(algorithm.observation).values())
    row = parts.batch.numbers_read(numbers + sum(layer.out_features for layer in layers))
    require_memory(8 * rows * row, f"A batch of {rows:,} rows", "Lower batch.size.")


def check_policy(algorithm: Algorithm, parts: Parts, names: dict[str, str], task: Task) -> None:
    """Tries a copy of the policy on random observations."""
    policy, seed = copy.deepcopy(algorithm.policy).eval(), parts.seed
    specs = tensor_leaves(algorithm.observation)
    specs = {path: leaf for path, leaf in specs.items() if path not in task.spec.privileged}
    with seeded_globals(seed, "probe"), torch.no_grad():
        seen, other = (
            tree.nest({path: leaf.rand([ROWS]) for path, leaf in specs.items()}, (ROWS,))
            for _ in range(2)
        )

        def step(observation: Any) -> tuple[torch.Tensor, Carry]:
            with seeded_globals(seed, "probe"):
                return policy.step(observation, policy.initial_carry(ROWS))

        _require_kept(f"normalization={names['normalization']}", policy.normalizer, seen)
        _require_kept(
            f"normalization={names['normalization']}", policy.normalizer.reward, torch.rand(2)
        )
        action, carry = _require_kept(f"network={names['network']}", step, seen)
        step(other)
        if _shapes(carry) != _shapes(policy.initial_carry(ROWS)) or not step(seen)[0].equal(action):
            raise ConfigError(
                f"The policy of algo={names['algo']} keeps something between steps that its "
                "initial_carry does not declare, which a resume and an export would lose. Keep it "
                "in the carry, with the same names, shapes and dtypes at every step."
            )
        if parts.eval.stochastic:
            policy.step(seen, policy.initial_carry(ROWS), rng := stream(seed, "probe"))
            if rng.random() == stream(seed, "probe").random():
                notice(
                    f"The policy of algo={names['algo']} draws no samples, so eval.stochastic "
                    "changes nothing. For random actions, there is eval.epsilon."
                )


def _require_kept(part: str, call: Callable[[Any], Any], given: Any) -> Any:
    """An update reads a batch several times, so a part that writes into it would go unnoticed."""
    before, result = _traces(given), call(given)
    if _traces(given) != before:
        raise ConfigError(
            f"{part} changes its input in place, which would spoil the data that the run learns "
            "from. Work on a copy: `value = value.clone()`."
        )
    return result


def _traces(value: Any) -> dict[tree.Path, tuple[int, int, bytes]]:
    """Statistics may start out as no change, so a write counts even if the numbers stay."""
    return {p: (id(leaf), leaf._version, leaf.numpy().tobytes()) for p, leaf in tree.walk(value)}


def _shapes(carry: Any) -> Any:
    return (
        {name: (x.shape, x.dtype) for name, x in carry.items()} if isinstance(carry, dict) else None
    )
