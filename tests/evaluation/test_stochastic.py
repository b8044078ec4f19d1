import json

import pytest

from helpers import ALGOS, SMALL, build, paired, result, toy, train


def test_the_score_is_that_of_the_policys_own_chances():
    run = build(
        *ALGOS["ppo"], *paired("Lever"), "steps=1", "eval.stochastic=true", "eval.episodes=100"
    )
    run.algorithm.policy.actor.head.logits.bias.data[1] = 1.0986  # action 1, three times in four
    assert run.train()["eval"]["return_mean"] == pytest.approx(20 * (0.75 - 0.25), abs=1.2)


def test_it_is_seeded_for_each_episode_and_changes_no_training(cli):
    setting = (
        *ALGOS["ppo"],
        *toy("Walk"),
        "network=gru",
        "steps=48",
        "eval.episodes=5",
        "eval.every=24",
    )
    greedy, sampled = train(*setting), train(*setting, "eval.stochastic=true")
    assert result(greedy)["fingerprint"] == result(sampled)["fingerprint"]
    assert result(greedy)["eval"] != result(sampled)["eval"]
    again = cli("eval", greedy, "eval.stochastic=true", "eval.num_envs=3", "--json")
    assert json.loads(again.out) == result(sampled)["eval"]


def test_a_policy_that_draws_nothing_is_named(cli):
    assert "draws no samples" in cli("check", *SMALL, *ALGOS["dqn"], "eval.stochastic=true").err
    assert "draws no samples" not in cli("check", *SMALL, *ALGOS["ppo"], "eval.stochastic=true").err
