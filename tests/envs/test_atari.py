import gymnasium as gym
import numpy as np
import pytest

import rlx
from rlx.envs.options import Atari
from rlx.store.checkpoints import Checkpoints

from helpers import ALGOS, SMALL_CNN, build, metrics, result

INVADERS = [*ALGOS["dqn"], "env=atari", "env.id=ALE/SpaceInvaders-v5", *SMALL_CNN]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    whole_games = ["eval.episodes=2", "eval.max_steps=30000", "buffer.capacity=1000", "steps=900"]
    run = build(
        *INVADERS, *whole_games, "algo.warmup_steps=890", folder=tmp_path_factory.mktemp("run")
    )
    run.train()
    return run


def test_training_sees_lost_lives_and_clipped_rewards_but_logs_whole_raw_games(run):
    steps, row = run.experience.buffer.read(np.arange(900)), metrics(run.folder)[0]
    assert steps.observation.shape[1:] == (4, 84, 84)
    assert steps.reward.unique().tolist() == [0, 1]
    first_game = steps.terminated.nonzero()[2].item() + 1
    assert row["train/length"] > steps.terminated.nonzero()[1].item() + 1
    assert row["train/return"] >= 5 * min(
        steps.reward[:first_game].sum(), steps.reward[first_game:].sum()
    )


def test_evaluation_plays_whole_games_for_their_raw_score(run):
    env = rlx.load_env(run.folder)
    assert env.unwrapped.ale.getFloat("repeat_action_probability") == 0.25
    env.reset(seed=0)
    rewards, over = set(), False
    while not over:
        _, reward, over, _, info = env.step(1)
        rewards.add(reward)
    assert (info["lives"], max(rewards) > 1) == (0, True)
    assert min(result(run.folder)["eval"]["lengths"]) > 250


def test_no_op_starts_are_seeded_and_differ():
    env = Atari("ALE/Pong-v5", {}).maker(0)()
    frames = [env.reset(seed=seed)[1]["episode_frame_number"] for seed in (0, 1, 2, 3, 0)]
    assert frames[0] == frames[-1]
    assert len(set(frames)) > 2
    assert 1 <= min(frames) <= max(frames) <= 30


def test_a_step_is_four_frames_with_the_last_two_pooled():
    ours = Atari("ALE/SpaceInvaders-v5", {}, noop_max=0).maker(0)()
    plain = gym.make("ALE/SpaceInvaders-v5", frameskip=1)
    ours.reset(seed=0)
    plain.reset(seed=0)
    pooling_mattered = False
    for action in [1, 4, 0, 5] * 20:
        frames, rewards, *_ = zip(*(plain.step(action) for _ in range(4)), strict=True)
        frame, reward, *_ = ours.step(action)
        assert np.array_equal(frame, np.maximum(frames[2], frames[3]))
        assert reward == sum(rewards)
        pooling_mattered |= not np.array_equal(frame, frames[3])
    assert pooling_mattered


@pytest.mark.parametrize("frames", [41, 42, 43])
def test_a_limit_that_falls_within_a_step_ends_on_its_own_frame(frames):
    ours = Atari("ALE/Pong-v5", {"max_num_frames_per_episode": frames}, noop_max=0).maker(0)()
    plain = gym.make("ALE/Pong-v5", frameskip=1)
    ours.reset(seed=0)
    plain.reset(seed=0)
    seen, _, _, truncated, info = [ours.step(2) for _ in range(11)][-1]
    assert (truncated, info["episode_frame_number"]) == (True, frames)
    assert np.array_equal(seen, [plain.step(2)[0] for _ in range(frames)][-1])


@pytest.mark.parametrize(("fires", "lives"), [(False, 5), (True, 0)])
def test_a_policy_that_never_fires_plays_breakout_to_its_end_with_fire_reset(fires, lives):
    env = Atari("ALE/Breakout-v5", {}, fire_reset=fires).maker(0)()
    env.reset(seed=0)
    for _ in range(600):
        _, _, over, _, info = env.step(0)
        if over:
            break
    assert info["lives"] == lives


@pytest.mark.parametrize(("game", "kwargs"), [("Backgammon", {}), ("Pong", {"continuous": True})])
def test_no_op_starts_press_nothing(game, kwargs):
    env = Atari(f"ALE/{game}-v5", kwargs, sticky_actions=0).maker(0)()
    frames = env.reset(seed=3)[1]["episode_frame_number"]
    plain = gym.make(f"ALE/{game}-v5", frameskip=1, full_action_space=True)
    for _ in range(frames - plain.reset(seed=3)[1]["episode_frame_number"]):
        plain.step(0)
    assert np.array_equal(env.unwrapped.ale.getRAM(), plain.unwrapped.ale.getRAM())


def test_stacks_from_the_buffer_equal_those_of_gymnasiums_wrapper():
    run = build(*INVADERS, "steps=12", "eval.episodes=0")
    run.train()
    steps, task = run.experience.buffer.read(np.arange(12)), run.plan.task
    env = task.wrappers.stacked(task.make_env())
    checkpoint = Checkpoints(run.folder / "checkpoints").newest()
    observation, _ = env.reset(seed=checkpoint["experience"]["store"]["envs"]["players"][0]["seed"])
    for step in steps.to_list():
        assert np.array_equal(step["observation"], observation)
        observation = env.step(step["action"])[0]
        assert np.array_equal(step["next_observation"], observation)


def frames_of(env, seed, actions):
    return np.array([env.reset(seed=seed)[0], *(env.step(action)[0] for action in actions)])


@pytest.mark.parametrize("game", ["Pong", "Breakout", "Seaquest"])
@pytest.mark.parametrize("noop_max", [0, 30])
def test_a_game_from_the_snapshot_depends_on_its_seed_and_actions_alone(game, noop_max):
    make = build("env=atari", f"env.id=ALE/{game}-v5", f"env.noop_max={noop_max}", *SMALL_CNN)
    fresh, used = (make.plan.task.make_env() for _ in range(2))
    actions = np.random.default_rng(0).integers(4, size=150)
    other = frames_of(used, 1, actions)
    assert np.array_equal(frames := frames_of(used, 2, actions), frames_of(fresh, 2, actions))
    assert not np.array_equal(frames, other)


def test_a_game_from_the_snapshot_is_ales_own_but_for_who_draws_the_sticky_actions():
    task = build("env=atari", "env.sticky_actions=0", "env.noop_max=0", *SMALL_CNN).plan.task
    actions = np.random.default_rng(0).integers(6, size=200)
    ours, own = task.make_env(), task.wrappers.wrap(task.make_env.maker())
    assert np.array_equal(frames_of(ours, 5, actions), frames_of(own, 5, actions))

    pressed, env = [], build("env=atari", *SMALL_CNN).plan.task.make_env()
    env.reset(seed=0)
    console, step = env.unwrapped, env.unwrapped.step
    console.step = lambda action: (pressed.append(action), step(action))[1]
    for number in range(600):
        env.step(number % 6)
    late = np.reshape(pressed, (600, 4)) != np.arange(600)[:, None] % 6
    assert late.mean(0)[:2] == pytest.approx([0.25, 0.25**2], abs=0.04)


@pytest.mark.slow
def test_ales_vector_env_gives_lost_lives_and_clipped_rewards_but_whole_raw_scores(cli):
    native = [*INVADERS, "env.vector=native", "env.num_envs=2", "buffer.capacity=2000"]
    run = build(*native, "steps=1600", "algo.warmup_steps=1590", "eval.max_steps=9999")
    run.train()
    steps, row = run.experience.buffer.latest(800), metrics(run.folder)[-2]
    assert steps.observation.shape[2:] == (4, 84, 84)
    assert steps.reward.unique().tolist() == [0, 1]
    assert steps.terminated.sum() >= 6
    assert row["train/length"] > 250 < result(run.folder)["eval"]["lengths"][0]
    assert row["train/return"] >= 5 * 3
    assert "has no state_dict" in cli("resume", run.folder, "steps=1604", "eval.episodes=0").err
    limited = build(*native, "steps=2", "env.kwargs.max_episode_steps=20", "env.noop_max=0")
    assert limited.train()["eval"]["lengths"] == [20]
