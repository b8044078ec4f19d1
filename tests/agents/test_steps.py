"""What an algorithm gets of a game."""

import numpy as np
import pytest
import torch

from rlx.errors import RunError

from games import game
from helpers import ALGOS, build, metrics, result, train

ONLY_STORES = [*ALGOS["dqn"], "algo.warmup_steps=999", "buffer.capacity=600"]


def stored(*overrides, policy=0):
    run = build(*ONLY_STORES, *overrides)
    run.train()
    buffer = run.plan.trainees[policy].data.buffer
    return run, buffer.read(np.arange(len(buffer)))


def test_agents_come_and_go_without_filler_steps():
    run, steps = stored(*game("Relay"), "steps=50")
    agent, time, _ = steps.observation.T
    assert {*zip(agent.tolist(), time.tolist(), strict=True)} == {
        *((0, 0), (0, 1), (2, 3), (2, 4)),
        *((1, time) for time in range(5)),
    }
    assert 90 - 15 <= len(steps) <= 90  # nine in each game, of which some still wait
    assert steps.reward.equal(10 * agent + time + 1)
    assert steps.next_observation[:, :2].equal(torch.stack([agent, time + 1], 1))
    assert steps.terminated.equal((agent == 0) & (time == 1))
    assert steps.truncated.equal(time == 4)
    firsts = steps.observation[steps.step_type == 0, :2].unique(dim=0)
    assert firsts.tolist() == [[0, 0], [1, 0], [2, 3]]

    scores = result(run.folder)
    returns = {name: own["return_mean"] for name, own in scores["eval"]["agents"].items()}
    assert returns == {"runner_0": 3, "runner_1": 65, "runner_2": 49}
    assert (scores["steps"], scores["eval"]["return_mean"], scores["eval"]["lengths"]) == (
        50,
        39,
        [5],
    )
    trained, evaluated = metrics(run.folder)
    assert (trained["train/return"], trained["train/length"]) == (39, 5)
    assert evaluated["eval/agents/runner_2/return_mean"] == 49


def test_an_agent_that_stays_alone_is_cut_into_timeouts_with_true_successors():
    _, steps = stored(*game("Relay", length=10_000), "steps=250")
    assert len(steps) > 2 * 250 - 3 * 32
    assert steps.next_observation[:, 1].equal(steps.observation[:, 1] + 1)
    assert steps.next_observation[:, 0].equal(steps.observation[:, 0])
    assert steps.truncated.any()
    assert steps.terminated.sum() == 1


@pytest.mark.parametrize("mask_in", ["info", "observation"])
def test_a_move_gets_all_reward_until_the_next_turn(mask_in):
    run, steps = stored(*game("Trap", mask_in=mask_in, rounds=2), "steps=400")
    assert run.config["spec"]["action_mask"] == f"{mask_in}.action_mask"
    board = "observation" if mask_in == "info" else "board"
    is_second, baited = steps.observation[board].T.bool()
    assert steps.next_observation[board][:, 0].equal(is_second.float())
    of_first = {
        *zip(steps.action[~is_second].tolist(), steps.reward[~is_second].tolist(), strict=True)
    }
    assert of_first == {(0, 0), (1, 0.25), (1, -0.75)}
    # The second player's first loss comes before its first move, so only the score has it.
    last = is_second & steps.terminated
    assert steps.reward[last].equal((steps.action[last] == 2).float())
    assert set(steps.reward[is_second & ~steps.terminated].tolist()) == {0, -0.25, 1, 0.75}
    assert not (steps.action[is_second & ~baited] == 2).any()


def test_a_label_and_stacks_are_each_agents_own():
    _, steps = stored(*game("Relay"), "steps=20", "agents.label=true", "wrapper.stack=2")
    frames, labels = steps.observation["observation"], steps.observation["agent_label"]
    assert frames[..., 0].equal(labels.float())
    times = {tuple(row) for row in frames[labels[:, 0] == 2, :, 1].tolist()}
    assert times == {(3, 3), (3, 4)}


@pytest.mark.parametrize("name", ["Relay", "Stateful"])
def test_only_the_critic_sees_the_state_or_else_all_observations(name):
    run = build(*ALGOS["ppo"], *game(name), "agents.critic=central", "steps=50")
    run.train()
    steps = run.plan.trainees[0].data.rollout()
    for seen in (steps.observation, steps.next_observation):
        time, state = seen["observation"][..., 1], seen["global_state"]
        if name == "Stateful":
            assert state[..., 0].equal(100 + time)
        else:
            assert state["runner_1"][..., 1].equal(time)
            assert state["runner_2"][..., 0].equal(2.0 * (time >= 3))
    sizes = [
        x.inputs.size for x in (run.algorithm.policy.actor.encoder, run.algorithm.value_encoder)
    ]
    assert sizes == [3, 4 if name == "Stateful" else 12]


@pytest.mark.parametrize("env", [game("Trap", rounds=3), game("Relay")])
def test_memory_in_training_is_what_acting_had(env):
    """Before any weight moves, the probabilities are then the same."""
    settings = "network=gru", "network.memory=4", "algo.lr=1e-30", "algo.sequence_length=4"
    folder = train(*ALGOS["ppo"], *env, *settings, "steps=200", "env.num_envs=2")
    assert metrics(folder)[0]["train/kl"] == pytest.approx(0, abs=1e-9)


def test_add_ons_and_info_are_by_agent():
    keys = "addons=[constraint]", "addons.constraint.limit=9", "eval.info_keys=[cost:sum]"
    folder = train(*ALGOS["ppo"], *game("Relay"), *keys, "agents.share=none", "steps=130")
    row = metrics(folder)[0]
    costs = [row[f"train/runner_{n}/constraint_cost"] for n in range(3)]
    assert (costs, row["train/cost"], row["train/runner_1/return"]) == ([4, 10, 4], 6, 65)
    assert result(folder)["eval"]["info"] == {"cost": 6}


def test_replay_updates_and_schedules_go_by_the_envs_steps():
    run = build(*ALGOS["dqn"], *game("Twins"), "algo.gradient_steps=1", "steps=100")
    run.train()
    assert run.algorithm.learn.steps == (100 - 20) // 4 + 1
    run = build(*ALGOS["ppo"], *game("Twins"), "algo.lr=1e-3", "algo.lr_final=0", "steps=96")
    run.train()
    assert run.algorithm.learn.lr == pytest.approx(1e-3 * 24 / 96)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (game("Relay", fault="vanishes"), "runner_1 has left env.agents without a termination"),
        (game("Trap", fault="undead"), "stays in env.agents"),
        (game("Trap", fault="accumulates", rounds=9), "_cumulative_rewards"),
        (game("Relay", fault="unseeded"), "ignores its seed"),
        (game("Relay", fault="spoilt"), "the value nan"),
    ],
)
def test_check_names_a_fault_of_the_env(env, message, cli):
    done = cli("check", *ALGOS["ppo"], *env)
    assert (done.status, message in done.err) == (2, True), done.err


def test_a_nan_stops_the_run():
    with pytest.raises(RunError, match="At step 5, the env gave bad data.*nan"):
        train(*ALGOS["ppo"], *game("Relay", fault="spoilt"))
