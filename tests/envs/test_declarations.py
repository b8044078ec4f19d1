"""A vector env is held to what it declares, and its wrappers get what it declares."""

import numpy as np
import pytest

from helpers import ALGOS, SMALL, SMALL_CNN, build, metrics, paired, train, wrapper


@pytest.mark.parametrize("command", [[], ["check"]])
@pytest.mark.parametrize(
    ("keys", "evidence"),
    [
        ({}, "the step after an episode's end pays 1"),
        ({"pay": 0}, "the step after an episode's end heeds its action"),
        ({"declares": "DISABLED", "does": "DISABLED"}, "ignores options['reset_mask']"),
        ({"pay": 0, "heeds": 0}, "it shows its start as an episode ends"),
        ({"rows": 3}, "was asked for num_envs=1, but made 3"),
    ],
)
def test_a_declaration_against_the_evidence_is_refused(keys, evidence, command, cli):
    done = cli(*command, *SMALL, *paired("Walkers", **keys), "env.num_envs=3", "steps=9")
    assert (done.status, evidence in done.err) == (2, True), done.err


def test_a_wrapper_with_state_sees_next_step_autoreset():
    env = ["env.id=batched_envs:Gymnasiums-v0", "env.kwargs.mode=NEXT_STEP", "env.num_envs=3"]
    run = build(*ALGOS["dqn"], *env, wrapper("paired_envs.Ages"), "steps=90")
    run.train()
    buffer = run.experience.buffer
    steps = np.arange(len(buffer))
    assert np.array_equal(buffer.rewards(steps), buffer.ages(steps) + 1)


def test_gymnasiums_episode_statistics_are_right():
    env = ["env.id=batched_envs:Gymnasiums-v0", "env.kwargs.mode=NEXT_STEP", "env.num_envs=3"]
    counting = wrapper("gymnasium.wrappers.vector.RecordEpisodeStatistics")
    row = metrics(train(*ALGOS["ppo"], *env, counting, "env.info_keys=[episode.l]", "steps=144"))[0]
    assert row["train/episode.l"] == pytest.approx(row["train/length"])


@pytest.mark.parametrize("vector", ["sync", "native"])
def test_breakout_is_served_after_each_life(vector):
    game = ["env=atari", "env.id=ALE/Breakout-v5", "env.fire_reset=true", f"env.vector={vector}"]
    with build(*game, *SMALL_CNN).plan.task.evaluation_env() as env:
        env.reset(seed=0)
        assert any(env.step(0)[2] for _ in range(1500))  # doing nothing loses all five lives
