"""Dict and Tuple actions. `Panel` asserts at every step that the action is in its space."""

import math

import numpy as np
import onnxruntime
import pytest
import torch

import rlx
from rlx.datasets import read_episodes

from helpers import ALGOS, SMALL, build, offline, research, result, train

PANEL = [*ALGOS["ppo"], *research("Panel"), "env.num_envs=2"]


def test_the_distribution_is_the_product_of_its_parts():
    policy = build(*PANEL).algorithm.policy
    distribution = policy(torch.zeros(1, 1))
    action = torch.tensor([[2.0, 1, 0, 1, 0]])  # the gear, the two dials and the two buttons
    log_tau = math.log(math.tau)
    assert distribution.log_prob(action).item() == pytest.approx(-math.log(12) - 0.5 - log_tau)
    assert distribution.entropy().item() == pytest.approx(math.log(12) + 1 + log_tau)
    decoded = policy.actions.decode(action)
    assert (decoded["gear"], decoded["hand", "1"].tolist()) == (1, [[1, 0]])
    assert torch.allclose(policy.actions.encode(decoded), action)


@pytest.mark.slow
def test_ppo_learns_them_and_bc_clones_that(cli):
    fast = ["algo.lr=1e-2", "eval.episodes=10"]
    run = train(*PANEL, *fast, "algo.epochs=4", "batch.size=48", "steps=2400")
    assert result(run)["eval"]["return_mean"] > 2.9  # of 3
    assert cli("collect", run, "--id", "panel/a-v0", "--episodes", 60, "--noise", 0.05).status == 0
    assert next(read_episodes("panel/a-v0")).action["hand", "0"].shape == (1, 2)
    assert cli("inspect", "panel/a-v0").status == 0
    reward = "wrapper.apply.w={_target_:gymnasium.wrappers.ClipReward,max_reward:9}"
    clone = train(*offline("panel/a-v0"), *fast, "steps=150", reward)
    assert result(clone)["eval"]["return_mean"] > 2.8
    tuned = train(
        *PANEL, f"init_from={clone}", "network.activation=relu", "steps=48", "eval.episodes=10"
    )
    assert result(tuned)["eval"]["return_mean"] > 2.8


@pytest.mark.slow
def test_every_back_end_takes_them(cli):
    setting = [*PANEL, "steps=96", "network=gru", "network.memory=4"]
    assert result(train(*setting)) == result(train(*setting, "env.vector=async"))
    run = train(*setting, "env.vector=native", "env.kwargs.mode=NEXT_STEP")
    env = rlx.load_env(run)
    assert rlx.load_policy(run, deterministic=False)(env.reset()[0]) in env.action_space
    assert cli("check", *SMALL, *setting).status == 0


@pytest.mark.slow
def test_an_export_has_an_output_for_each_leaf(cli):
    run, seen = train(*PANEL, "steps=96"), np.ones(1, np.float32)
    assert "action.gear, action.hand.0, action.hand.1" in cli("export", run, "--out", "p.onnx").out
    gear, dial, buttons = onnxruntime.InferenceSession("p.onnx").run(
        None, {"observation": seen[None]}
    )
    expected = rlx.load_policy(run)(seen)
    assert (gear[0], buttons[0].tolist()) == (expected["gear"], expected["hand"][1].tolist())
    assert np.allclose(dial[0], expected["hand"][0])


@pytest.mark.parametrize("algo", ["dqn", "pqn", "sac", "td3"])
def test_other_algorithms_refuse_them(algo, cli):
    done = cli(*SMALL, *research("Panel"), f"algo={algo}")
    assert (done.status, "nested parts" in done.err, "Use algo=ppo" in done.err) == (2, True, True)
