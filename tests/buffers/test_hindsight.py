import numpy as np
import pytest
import torch

from rlx.buffers.mirror import Mirror
from rlx.envs.goals import Example, GoalFunction

from helpers import ALGOS, SMALL, build, offline, paired, record, research, wrapper

HER = [*ALGOS["sac"], "batch=hindsight", "env.num_envs=2", "algo.warmup_steps=999", "steps=300"]


def filled(*keys, **kwargs):
    """The experience of a run whose buffer has wrapped round."""
    run = build(*HER, *research("Reach", **kwargs), "batch.size=2000", *keys)
    run.train()
    return run.experience


def newest(values):
    return values.reshape(len(values), -1)[:, -1].numpy()


@pytest.mark.parametrize("stack", [1, 2])
@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
def test_goals_come_from_the_steps_own_episode(strategy, stack):
    data = filled(f"batch.strategy={strategy}", f"wrapper.stack={stack}")
    held = data.buffer.latest(50)
    ended = (held.terminated | held.truncated).int()
    episodes = (ended.cumsum(0) - ended + torch.tensor([0, 1000])).flatten().tolist()
    places = newest(held.next_observation["achieved_goal"].flatten(0, 1)).tolist()
    last = {episode: index for index, episode in enumerate(episodes)}

    batch = data.sample()
    own, source = (
        np.array([places.index(place) for place in newest(batch.next_observation[key][:1600])])
        for key in ("achieved_goal", "desired_goal")
    )
    assert [episodes[i] for i in own] == [episodes[i] for i in source]
    is_last = source == [last[episodes[i]] for i in own]
    found = (source < own).any(), (source == own).any(), is_last.any(), is_last.all()
    assert found == (strategy == "episode", True, True, strategy == "final")
    assert torch.equal(
        batch.observation["desired_goal"][:1600], batch.next_observation["desired_goal"][:1600]
    )
    assert (batch.observation["desired_goal"][1600:] >= 2).all()
    assert (data.buffer.latest(50).observation["desired_goal"] >= 2).all()


@pytest.mark.parametrize("batches", ["right", "scalar", "wrong"])
def test_rewards_and_ends_are_those_of_the_new_goal(batches):
    batch = filled(
        "buffer.capacity=2000", "steps=990", "batch.strategy=episode", batches=batches
    ).sample()
    place, goal = (newest(batch.next_observation[k]) for k in ("achieved_goal", "desired_goal"))
    reached, fell = abs(place - goal) < 0.3, abs(place) > 3
    explained = fell & (place > 0) & (place < 3.2)  # these may have ended at their own goal too
    assert np.array_equal(batch.reward, reached - 1.0 - 5 * fell)
    assert np.array_equal(batch.terminated[~explained], (reached | fell)[~explained])
    assert (fell & ~reached & ~explained).any()
    assert np.array_equal(batch.step_type == 2, batch.terminated)


def test_a_mirror_on_the_device_gives_the_same_batch():
    data = filled("wrapper.stack=2")
    buffers = data.buffer, Mirror(data.buffer, torch.device("cpu"))
    plain, mirrored = (data.sampler.sample(b, np.random.default_rng(0)) for b in buffers)
    assert (plain.to_tensordict() == mirrored.to_tensordict()).all()


def test_a_function_may_write_into_each_rows_info():
    def reward(achieved, desired, info):
        return -info.setdefault("distance", abs(achieved - desired).sum())

    places, goals = np.arange(3.0)[:, None], np.zeros((3, 1))
    function = GoalFunction(reward, Example(places, goals, {}, np.zeros(3), np.zeros(3, bool)))
    assert function(places, goals, {}).tolist() == [0, -1, -2]


def test_info_reaches_the_envs_functions():
    batch = filled("env.info_keys=[effort]", needs_info=True).sample()
    assert set(batch.reward[batch.reward > -5].tolist()) == {-0.25, -1.25}


@pytest.mark.parametrize("algo", ["dqn", "td3", "crossq"])
def test_the_other_off_policy_algorithms_take_it(algo):
    keys = *ALGOS[algo], *research("Reach", discrete=algo == "dqn"), "batch=hindsight", "steps=60"
    assert build(*keys, "normalization=running").train()["status"] == "finished"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["env.id=Pendulum-v1"], "needs the leaves achieved_goal and desired_goal"),
        ([*research("Reach"), "spec.exclude=[achieved_goal]"], "needs the leaves"),
        (research("Reach", needs_info=True), "Add env.info_keys=[effort]"),
        (
            [*research("Reach"), wrapper("gymnasium.wrappers.ClipReward", min_reward=-9)],
            "ClipReward changes rewards",
        ),
    ],
)
def test_what_would_be_wrong_is_refused(keys, message, cli):
    done = cli(*SMALL, *HER, *keys)
    assert (done.status, message in done.err) == (2, True), done.err


@pytest.mark.parametrize("batch", ["hindsight", "prioritized"])
def test_other_algorithms_refuse_it(batch, cli):
    for keys in (["algo=ppo"], offline(record("CartPole-v1", 2, 5))):
        done = cli(*SMALL, *keys, f"batch={batch}")
        assert (done.status, f"cannot learn from batch={batch}" in done.err) == (2, True)


@pytest.mark.parametrize("keys", [{}, {"shrinks": True}])
def test_no_reward_is_made_up_when_the_goal_or_its_test_has_changed(keys):
    run = build(*ALGOS["dqn"], *paired("Relay", **keys), "batch=hindsight", "steps=100")
    run.train()
    assert run.experience.buffer.rewards(np.arange(100)).sum() > 3
    assert run.experience.sample(200).reward.unique().tolist() == [0, 1]


def test_rewards_are_those_of_each_episodes_own_drawn_value():
    drawn = ["env.set.radius={choice:[0.5,2.5]}", "env.info_keys=[radius]", "env.num_envs=2"]
    run = build(*ALGOS["dqn"], *paired("Relay", goal=9), "batch=hindsight", *drawn, "steps=100")
    run.train()
    batch = run.experience.sample(50)
    distance = (batch.next_observation["achieved_goal"] - batch.observation["desired_goal"]).abs()
    assert batch.info["radius"].unique().tolist() == [0.5, 2.5]
    assert torch.equal(batch.reward, (distance[:, 0] < batch.info["radius"]).float())


@pytest.mark.parametrize("wrappers", [[], [wrapper("gymnasium.wrappers.RecordEpisodeStatistics")]])
def test_a_cost_stays_even_if_it_is_as_large_as_the_goals_reward(wrappers):
    env = paired("Relay", goal=1, cost=1.0)
    run = build(*ALGOS["dqn"], *env, *wrappers, "batch=hindsight", "steps=100")
    run.train()
    batch = run.experience.sample(100)
    reached = batch.next_observation["achieved_goal"] == batch.observation["desired_goal"]
    assert batch.reward.tolist() == (reached[:, 0].float() - 1).tolist()
