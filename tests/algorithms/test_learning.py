"""Each algorithm learns a small task in seconds. `benchmarks/scores.py` has the real ones."""

import numpy as np
import pytest

import rlx
from rlx.config import registry

from helpers import QUIET, offline, record, toy, train

FAST = [*QUIET, "network.hidden=[32,32]", "batch.size=64", "algo.lr=3e-3", "eval.episodes=20"]
OFF_POLICY = ["algo.gamma=0.8", "algo.warmup_steps=200", "algo.update_every=4", "steps=2000"]
ON_POLICY = [
    "algo.gamma=0.8",
    "env.num_envs=8",
    "algo.rollout_steps=32",
    "algo.epochs=4",
    "steps=6000",
]


def score(*overrides):
    return rlx.build(rlx.compose([*FAST, *overrides])).train()["eval"]["return_mean"]


def algorithms(offline):
    """Each, with each of the two usual kinds of action that it takes."""
    return [
        (name, kind == "bounded numbers")
        for name in registry.SHIPPED["algo"]
        for kind in ("one choice", "bounded numbers")
        if kind in (algorithm := registry.component("algo", name)).action_kinds
        and (algorithm.learns_from == "dataset") == offline
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "continuous"), algorithms(offline=False))
def test_walking_to_zero(algo, continuous):
    keys = registry.parameters("algo", algo)
    setting = [f"algo={algo}", *(ON_POLICY if "rollout_steps" in keys else OFF_POLICY)]
    if registry.component("algo", algo).needs_teacher:
        walk = [*FAST, *ON_POLICY, *toy("Walk", continuous=continuous)]
        setting = [f"algo={algo}", f"teacher={train(*walk)}", *OFF_POLICY[1:]]
    setting += ["algo.critic_hidden=[64,64]"] * ("critic_hidden" in keys)
    # Standing still scores about -8.5, and random play less. Fixed strides cannot beat about -3.
    assert score(*setting, *toy("Walk", continuous=continuous)) > (-2.5 if continuous else -4)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "continuous"), algorithms(offline=True))
def test_walking_to_zero_from_data(algo, continuous):
    """The data's walker heads for zero a third of the time, and scores about -7."""
    rng = np.random.default_rng(0)

    def act(seen):
        push = np.clip(-seen[:1] / 0.3, -1, 1) if rng.random() < 1 / 3 else rng.uniform(-1, 1, 1)
        return push.astype(np.float32) if continuous else np.int64(push[0] > 0)

    dataset = record("toy_envs:Walk-v0", 120, 17, act=act, continuous=continuous)
    keys = registry.parameters("algo", algo)
    own = [f"algo.{key}={x}" for key, x in {"gamma": 0.8, "actor_lr": 3e-3}.items() if key in keys]
    setting = *offline(dataset), f"algo={algo}", "imports=[toy_envs]", *own, "steps=600"
    # A flow copies the walker's randomness too, unless it starts from no noise.
    calm = ["algo.chunk=1", "algo.noise=0", "algo.width=32"] * (algo == "flow")
    assert score(*setting, *calm) > -4


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    [
        "+experiment=atari_ppo steps=50_000",
        "+experiment=atari_dqn steps=16_000 algo.warmup_steps=1000",
    ],
)
def test_the_atari_experiments_learn_to_catch_a_ball_from_pixels(setting):
    """Only the lengths differ from theirs, and the frames: the smallest that their CNN takes."""
    game = ["env=gym", *toy("Catch"), "wrapper=atari", "wrapper.size=36", "eval.episodes=100"]
    config = rlx.compose([*setting.split(), *game, *QUIET, "device.compile=false"])
    # Random play scores -0.67.
    assert rlx.build(config).train()["eval"]["return_mean"] > 0.9


def test_cloning_a_balancer():
    dataset = record("CartPole-v1", 6, 200, act=lambda seen: int(seen[2] + 0.5 * seen[3] > 0))
    limit = ["env.kwargs.max_episode_steps=200", "eval.episodes=5"]
    assert score(*offline(dataset), "normalization=dataset", "steps=300", *limit) > 180


@pytest.mark.parametrize("batch", ["slices", "episodes"])
@pytest.mark.slow
def test_a_gru_clones_what_needs_memory(batch):
    cues = []

    def remembering(seen):
        cues.extend(seen[seen != 0])
        return np.int64(cues[-1] > 0)

    setting = [
        *offline(record("toy_envs:Cue-v0", 20, 4, act=remembering)),
        "steps=60",
        "batch.size=8",
    ]
    assert score(*setting, "network=gru", "network.memory=8", f"batch={batch}") == 1
    assert score(*setting) < 0.8
