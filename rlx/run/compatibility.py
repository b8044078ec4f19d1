"""Refusing parts that do not fit together."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from rlx.algorithms import Algorithm
from rlx.buffers.options import Rollout
from rlx.datasets.options import NoDataset
from rlx.envs.from_dataset import FromDataset
from rlx.envs.options import NoEnv
from rlx.envs.tasks.options import Sequence
from rlx.errors import ConfigError
from rlx.learner.schedules import Scheduled
from rlx.networks.actions import ActionKind
from rlx.normalization.normalizer import defines
from rlx.reproducibility.streams import seeded_globals
from rlx.run.parts import Parts, class_of
from rlx.samplers.hindsight import Hindsight
from rlx.samplers.prioritized import Prioritized
from rlx.samplers.uniform import NStep, Sampler, Transitions, layout_of
from rlx.spec import tree
from rlx.spec.env_spec import tensor_leaves
from rlx.util.memory import require_memory


class UnsuitedActions(ConfigError):
    """Carries the kind of action, so that the registry's owner can name algorithms that suit."""

    def __init__(self, message: str, kind: ActionKind | None = None) -> None:
        super().__init__(message)
        self.kind = kind


def check_sources(parts: Parts, names: dict[str, str]) -> None:
    """Checks what needs no spec, before any data is recorded or downloaded."""
    algo, learns_from = f"algo={names['algo']}", parts.learns_from
    has_dataset = not isinstance(parts.dataset, NoDataset)
    has_env = not isinstance(parts.env, NoEnv)
    normalizer = class_of(parts.normalization)
    fits, observes = defines(normalizer, "fit"), defines(normalizer, "observe")

    if learns_from == "dataset":
        if not has_dataset:
            raise ConfigError(f"{algo} learns from a dataset. Add dataset=minari dataset.id=...")
        if observes and not fits:
            raise ConfigError(
                f"normalization={names['normalization']} follows an env, but {algo} learns from a "
                "dataset. Use normalization=dataset."
            )
    else:
        if not has_env:
            raise ConfigError(f"{algo} learns by acting, which env=none forbids. Use env=gym.")
        if fits and not (observes or has_dataset or parts.init_from):
            raise ConfigError(
                f"normalization={names['normalization']} needs a dataset. "
                "Use normalization=running."
            )
        is_used = parts.offline_share is not None or parts.eval.offline
        if has_dataset and not (is_used or fits or isinstance(parts.env, FromDataset)):
            raise ConfigError(
                f"{algo} learns by acting, and would ignore dataset={names['dataset']}. "
                "Use dataset=none, or an offline algorithm such as algo=bc."
                + " To learn from both, add batch.offline_share=0.5."
                * (learns_from == "replay")
            )
    if parts.offline_share is not None and learns_from != "replay":
        raise ConfigError(
            f"batch.offline_share mixes a dataset with replay, which {algo} does not have. "
            "Use algo=sac, td3, crossq, dqn or iql."
        )
    if not has_dataset and (parts.offline_share or parts.eval.offline):
        key = "batch.offline_share" if parts.offline_share else "eval.offline"
        raise ConfigError(f"{key} needs a dataset. Add dataset=minari dataset.id=...")

    if getattr(parts.spec, "action_mask", None) and not class_of(parts.algo).takes_masks:
        others = "bc, iql or cql" if learns_from == "dataset" else "ppo, dqn or pqn"
        raise ConfigError(f"{algo} would ignore spec.action_mask. Use algo={others}.")
    if parts.env.info_keys and learns_from == "dataset":
        raise ConfigError(
            f"env.info_keys is for steps that a run takes itself, but {algo} learns from a "
            "dataset. To score such entries, use eval.info_keys."
        )

    if isinstance(parts.batch, Hindsight) and parts.env.clip_rewards:
        raise ConfigError("batch=hindsight computes rewards anew. Use env.clip_rewards=false.")

    on_policy = learns_from == "rollouts"
    if on_policy != isinstance(parts.buffer, Rollout):
        mend = "buffer=rollout" if on_policy else "buffer=replay or buffer=memmap"
        raise ConfigError(f"{algo} cannot learn from buffer={names['buffer']}. Use {mend}.")
    if not _takes_batches(class_of(parts.algo), parts.batch):
        raise ConfigError(
            f"{algo} cannot learn from batch={names['batch']}. Use batch=transitions."
        )
    gamma = getattr(parts.algo, "keywords", {}).get("gamma")
    if isinstance(gamma, Scheduled):
        if type(parts.batch) is NStep or getattr(parts.batch, "n", 1) > 1:
            raise ConfigError("n-step returns need a fixed algo.gamma. Use batch=transitions.")
    elif isinstance(parts.batch, NStep) and gamma not in (None, parts.batch.gamma):
        raise ConfigError(f"batch.gamma={parts.batch.gamma} must equal algo.gamma={gamma}.")


def check_tasks(parts: Parts, names: dict[str, str]) -> None:
    tasks = f"tasks={names['tasks']}"
    if parts.tasks.order and parts.learns_from == "dataset":
        raise ConfigError(
            f"{tasks} changes the envs that a run acts in, but algo={names['algo']} learns from a "
            "dataset. To score variants, use tasks=none eval.variants=[...]."
        )
    if parts.tasks.order and isinstance(parts.batch, Hindsight):
        raise ConfigError(
            f"batch=hindsight has one env compute every reward, but {tasks} has several. "
            "Use batch=transitions."
        )
    if names["continual"] != "none" and not isinstance(parts.tasks, Sequence):
        raise ConfigError(
            f"continual={names['continual']} acts between tasks, which {tasks} does not have. "
            "Use tasks=sequence, or continual=none."
        )


def _takes_batches(algorithm: type[Algorithm], sampler: Sampler) -> bool:
    if algorithm.learns_from == "rollouts":
        return isinstance(sampler, Transitions)
    if isinstance(sampler, Prioritized):
        return algorithm.takes_priorities
    if isinstance(sampler, Hindsight):
        return algorithm.learns_from == "replay"
    return layout_of(sampler) == "steps" or algorithm.takes_sequences


def check_memory_of_network(algorithm: Algorithm, parts: Parts, names: dict[str, str]) -> None:
    if not (encoder := algorithm.policy.actor.encoder).recurrent:
        return
    network, offline = f"network={names['network']}", parts.learns_from == "dataset"
    if not (
        algorithm.takes_sequences if offline else type(algorithm).forget is not Algorithm.forget
    ):
        raise ConfigError(
            f"algo={names['algo']} cannot train {network}. "
            f"Use network=auto, or algo={'bc' if offline else 'ppo'}."
        )
    if class_of(parts.continual).calls_policy:
        raise ConfigError(
            f"continual={names['continual']} asks the policy about single steps, but {network} "
            "has memory. Use continual=l2, or network=auto."
        )
    if offline and layout_of(parts.batch) != "sequences":
        raise ConfigError(f"{network} learns from sequences. Use batch=slices or batch=episodes.")
    if not (offline or encoder.memory_size):
        raise ConfigError(f"To learn online, the encoder of {network} needs a memory_size.")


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
    rows = parts.batch.size * getattr(parts.batch, "length", 1)
    if algorithm.learns_from == "rollouts":
        rows = min(rows, algorithm.cadence.every)
    layers = [m for m in algorithm.policy.modules() if isinstance(m, torch.nn.Linear)]
    numbers = sum(leaf.shape.numel() for leaf in tensor_leaves(algorithm.observation).values())
    row_bytes = 8 * (numbers + sum(layer.out_features for layer in layers))
    row_bytes += 32 * getattr(parts.batch, "n", 1)
    require_memory(rows * row_bytes, f"A batch of {rows:,} steps", "Lower batch.size.")


def check_input_is_kept(algorithm: Algorithm, names: dict[str, str], seed: int) -> None:
    """An update reads a batch several times, so a part that writes into it would go unnoticed."""
    policy, specs = copy.deepcopy(algorithm.policy), tensor_leaves(algorithm.observation)
    with seeded_globals(seed, "probe"), torch.no_grad():
        observation = tree.nest({path: leaf.rand([2]) for path, leaf in specs.items()}, (2,))
        calls: list[tuple[str, Callable[[Any], Any], Any]] = [
            ("normalization", policy.normalizer, observation),
            ("normalization", policy.normalizer.reward, torch.rand(2)),
            ("network", partial(policy.step, memory=None), observation),
        ]
        for group, call, given in calls:
            before = _traces(given)
            call(given)
            if _traces(given) != before:
                raise ConfigError(
                    f"{group}={names[group]} changes its input in place, which would spoil the "
                    "data that the run learns from. Work on a copy: `value = value.clone()`."
                )


def _traces(value: Any) -> dict[tree.Path, tuple[int, int, bytes]]:
    """Statistics may start out as no change, so a write counts even if the numbers stay."""
    return {p: (id(leaf), leaf._version, leaf.numpy().tobytes()) for p, leaf in tree.walk(value)}
