import numpy as np
import pytest
import torch

import rlx
from rlx.batch import TimeStepBatch
from rlx.normalization import DatasetNormalizer, Normalizer, RunningNormalizer
from rlx.normalization.moments import Moments
from rlx.spec import Bounded, Categorical, Composite, EnvSpec, Unbounded

from helpers import ALGOS, build, episode, offline, result, toy, train, write_minari
from toy_envs import Walk

NESTED = Composite(
    x=Unbounded((2,)), kind=Categorical(3), image=Bounded(0, 255, (8, 8), torch.uint8)
)
SPEC = EnvSpec(NESTED, Categorical(2))


def steps(reward, ended=None):
    size = reward.shape
    observation = NESTED.rand(size)
    observation["x"] = observation["x"] * torch.tensor([0.1, 50]) + 7
    never = torch.zeros(size, dtype=torch.bool)
    ended = never if ended is None else ended
    return TimeStepBatch(
        SPEC, observation, SPEC.action.rand(size), reward, observation, never, ended
    )


def test_moments_are_stable_under_a_large_offset():
    values = 1e9 + np.random.default_rng(0).normal(size=(1000, 2))
    moments = Moments((2,))
    for part in np.split(values, [1, 2, 500]):
        moments.add(part)
    np.testing.assert_allclose(moments.mean, values.mean(0), rtol=1e-14)
    np.testing.assert_allclose(moments.variance, values.var(0), rtol=1e-6)


def test_box_leaves_are_standardised_and_clipped_and_the_rest_left_alone():
    normalizer, batch = RunningNormalizer(SPEC, clip=5), steps(torch.zeros(100, 2))
    raw = batch.observation.clone()
    normalizer.observe(batch)
    seen = normalizer(batch.observation)
    assert seen["x"].mean((0, 1)).tolist() == pytest.approx([0, 0], abs=1e-4)
    assert seen["x"].std((0, 1), correction=0).tolist() == pytest.approx([1, 1], abs=1e-4)
    assert (seen.exclude("x") == raw.exclude("x")).all()
    assert (batch.observation == raw).all()
    assert normalizer(raw.set("x", raw["x"] + 1e6))["x"].unique().tolist() == [5]


def test_images_lose_their_background_and_share_one_scale():
    batch = steps(torch.zeros(2))
    batch.observation["image"].fill_(100)
    batch.observation["image"][:, 0, 0] = torch.tensor([92, 108], dtype=torch.uint8)
    normalizer = DatasetNormalizer(SPEC, images=True)
    normalizer.fit([batch])
    image = normalizer(batch.observation)["image"]
    # One pixel in 64 has variance 64, so the pooled variance is 1.
    assert image[:, 0, 0].tolist() == pytest.approx([-8, 8])
    assert image.count_nonzero() == 2


def test_rewards_are_scaled_by_the_spread_of_returns_which_restart_at_an_end():
    normalizer = RunningNormalizer(SPEC, gamma=0.5)
    normalizer.observe(steps(torch.ones(2, 2), torch.tensor([[False, True], [False, False]])))
    normalizer.observe(steps(torch.ones(1, 2)))
    spread = np.std([1, 1.5, 1.75, 1, 1, 1.5])
    assert normalizer.reward(torch.tensor([1, 3])).tolist() == pytest.approx(
        [1 / spread, 3 / spread]
    )


@pytest.mark.parametrize(
    "dtype", [torch.float64, torch.float32, torch.float16, torch.int64, torch.uint8]
)
def test_reward_dtypes(dtype):
    reward, raw = torch.ones(2, dtype=dtype), torch.float32 if dtype == torch.float64 else dtype
    assert Normalizer(SPEC).reward(reward).dtype == raw
    assert RunningNormalizer(SPEC, rewards=False).reward(reward).dtype == raw
    assert RunningNormalizer(SPEC).reward(reward).dtype == torch.float32


def test_frozen_statistics_stay_put():
    batch = steps(torch.ones(4, 1))
    for normalizer in (RunningNormalizer(SPEC).eval(), DatasetNormalizer(SPEC)):
        normalizer.observe(batch)
        assert normalizer.moments[0].count == 0


def test_a_loaded_policy_carries_its_moments_statistics_frozen():
    setting = [*ALGOS["sac"], *toy("Walk", continuous=True), "normalization=running", "steps=80"]
    run = build(*setting)
    run.train()
    policy, observation = rlx.load_policy(run.folder), np.array([0.5, 0.5], np.float32)
    assert policy.module.normalizer.moments[0].count == 80
    action = policy(observation)
    for _ in range(20):
        policy(observation * 100)
    assert policy(observation) == action
    assert run.algorithm.policy(torch.tensor(observation)[None]).mode().item() == action.item()

    periodic = train(*setting, "eval.every=20")
    best = rlx.load_policy(periodic, checkpoint="best")
    assert best.module.normalizer.moments[0].count == result(periodic)["best"]["step"]


def test_dataset_statistics_come_from_the_training_episodes_alone():
    episodes = [episode(np.full((6, 2), level, np.float32), np.zeros(5, int)) for level in (10, 30)]
    spaces = {"observation_space": Walk.observation_space, "action_space": Walk().action_space}
    run = build(*offline(write_minari(episodes, **spaces)), "normalization=dataset", "steps=3")
    run.train()
    trained_on = run.experience.sample().observation.unique().item()
    moments = rlx.load_policy(run.folder).module.normalizer.moments[0]
    assert (moments.count, moments.mean.tolist()) == (5, [trained_on, trained_on])
