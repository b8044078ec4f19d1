"""PPO with a recurrent network."""

import numpy as np
import pytest
import torch

import rlx

from helpers import ALGOS, QUIET, SMALL, build, toy

PPO = [
    *ALGOS["ppo"],
    "network.memory=5",
    "network.hidden_after=[4]",
    "env.num_envs=3",
    "algo.lr=1e-30",
]


def played(network, *keys):
    """After two rollouts, with weights that have not moved."""
    run = build(*PPO, f"network={network}", "steps=144", *keys)
    run.train()
    return run.algorithm, run.experience.rollout()


def native(mode, tensors):
    keys = f"env.kwargs.mode={mode}", f"env.kwargs.tensors={tensors}", "env.kwargs.lengths=[5,7,9]"
    return ["env.id=batched_envs:Saving-v0", *keys]


@pytest.mark.parametrize("network", ["gru", "lstm"])
@pytest.mark.parametrize(
    "keys",
    [
        toy("Counter", length=7),
        [*toy("Counter", length=7), "algo.share_encoder=true", "algo.sequence_length=5"],
        native("NEXT_STEP", tensors=False),
        native("SAME_STEP", tensors=True),
    ],
)
def test_the_update_sees_the_memory_that_acting_had(network, keys):
    ppo, rollout = played(network, *keys)
    held, ended = rollout.extras["memory"].flatten(2).any(2), rollout.terminated | rollout.truncated
    assert held[0].all(), "it is kept between rollouts"
    assert torch.equal(held[1:], ~ended[:-1]), "it is cleared at episode starts, and only there"

    samples = ppo.samples(rollout)
    _, logged = ppo.loss(samples, torch.from_numpy(ppo.starts()))
    covered = (ppo.starts()[:, None] + 3 * np.arange(ppo.length)).ravel()
    assert set(covered) == set(range(72))
    assert logged["train/kl"] < 1e-10
    assert logged["loss/value"].item() == pytest.approx(
        samples.advantage[covered].square().mean().item(), rel=1e-5
    )


@pytest.mark.parametrize("network", ["gru", "lstm"])
def test_a_timeout_is_valued_with_its_own_episodes_memory(network):
    ppo, rollout = played(network, *toy("Counter", length=4, terminates=False))
    whole = torch.cat([rollout.observation[:4, 0], rollout.next_observation[3:4, 0]])
    value = ppo.value_head(ppo.value_encoder(whole[None]))[0, -1].item()
    assert rollout.truncated[3, 0]
    target = ppo.samples(rollout).value_target.view(24, 3)[3, 0]
    assert target.item() == pytest.approx(rollout.reward[3, 0].item() + 0.99 * value, rel=1e-5)


@pytest.mark.parametrize("network", ["gru", "lstm"])
@pytest.mark.slow
def test_it_learns_what_needs_memory(network):
    keys = "env.num_envs=16 algo.rollout_steps=8 algo.epochs=4 algo.lr=1e-2 steps=4000 "
    keys += f"network={network} network.memory=8 network.hidden=[] eval.episodes=30"
    run = rlx.build(rlx.compose([*QUIET, *toy("Cue"), *keys.split()]))
    assert run.train()["eval"]["return_mean"] == 1


@pytest.mark.parametrize("algo", ["dqn", "pqn"])
def test_other_algorithms_refuse_it(algo, cli):
    done = cli(*SMALL, f"algo={algo}", "network=lstm")
    assert (done.status, "Use algo=ppo" in done.err) == (2, True)
