"""The seed reaches all that an env draws, in training, evaluation and `rlx check` alike."""

import json

import gymnasium as gym
import numpy as np
import pytest

import rlx
from rlx.envs.inspection import OwnRandomness, attributes

from helpers import (
    ALGOS,
    SMALL,
    assert_same_run,
    build,
    odd,
    offline,
    record,
    result,
    train,
    wrapper,
)

PPO = [*ALGOS["ppo"], "algo.schedule_steps=9"]
SOURCES = ["python", "numpy", "torch", "generator", "legacy", "standard", "space", "module"]
SOURCES += ["helper"]
PLACES = ["moments", "slotted", "inner", "counter", "generator", "table", "array", "items"]


@pytest.mark.parametrize("source", ["python", "numpy", "torch", "fresh"])
def test_a_layout_that_is_drawn_at_construction_is_the_same_in_every_instance(source):
    runs = [build(*odd("Guess", source=source), f"seed={seed}") for seed in range(5)]
    goals = [{run.plan.task.make_env().unwrapped.goal for _ in range(4)} for run in runs]
    assert [len(own) for own in goals] == [1] * 5
    assert len(set.union(*goals)) > 1


@pytest.mark.slow
def test_a_policy_is_scored_on_the_layout_that_it_learnt_whatever_the_seed(cli):
    setting = [*PPO, *odd("Guess"), "algo.lr=0.03", "env.num_envs=2", "env.vector=async"]
    run = train(*setting, "steps=600")
    assert result(run)["eval"]["return_mean"] == 1
    for seed in range(1, 4):
        assert json.loads(cli("eval", run, f"seed={seed}", "--json").out)["return_mean"] == 1
    assert cli("collect", run, "--id", "guess/best-v0", "--episodes", 4, "seed=9").status == 0
    for seed in range(1, 4):
        clone = train(*offline("guess/best-v0"), "steps=20", f"seed={seed}")
        assert result(clone)["eval"]["return_mean"] == 1
        cloning = build(*offline("guess/best-v0"), "env=gym", *odd("Guess"), f"seed={seed}")
        tuning = build(*setting, f"init_from={run}", f"seed={seed}")
        assert [each.config["env"]["layout_seed"] for each in (cloning, tuning)] == [0, 0]


@pytest.mark.parametrize("source", ["rng", "np_random"])
def test_a_layout_that_is_drawn_at_the_first_reset_is_the_same_too(source):
    run = build(*PPO, *odd("Lazy", source=source), "steps=24")
    run.train()
    envs = [run.plan.task.make_env(), run.plan.task.make_env(), rlx.load_env(run.folder)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    (goal,) = {env.unwrapped.goal for env in envs}
    assert (goal == np.random.default_rng(42).integers(10**6)) == (source == "rng")


def test_a_random_frozen_lake_has_one_map():
    run = train(*PPO, "env.id=FrozenLake-v1", "env.kwargs.map_name=null", "steps=24")
    one, other = (rlx.load_env(run).unwrapped.desc for _ in range(2))
    assert np.array_equal(one, other)


def test_instances_differ_only_if_that_is_asked_for():
    make = build(*odd("Guess", source="fresh"), "env.layout_seed=null").plan.task.make_env
    assert len({make().unwrapped.goal for _ in range(30)}) > 1


def test_a_layout_that_cannot_be_seeded_is_named_and_no_resume_is_exact(cli):
    done = cli(*SMALL, *PPO, *odd("Unseedable"), "steps=24", "hydra.run.dir=run")
    assert "differ in Unseedable.offset" in done.err
    assert "Unseedable.offset" in cli("resume", "run", "steps=48").err
    assert not result("run")["exact"]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.slow
def test_any_generator_of_an_envs_follows_the_seed(source, cli):
    setting = [*PPO, *odd("Noisy", source=source), "env.num_envs=2"]
    assert cli("check", *SMALL, *setting).status == 0
    stopped, whole = train(*setting, "steps=50"), build(*setting, "steps=96")
    assert cli("resume", stopped, "steps=96").status == 0
    whole.train()
    assert_same_run(stopped, whole.folder)
    assert json.loads(cli("eval", stopped, "--json").out) == result(stopped)["eval"]
    seen = whole.experience.buffer.latest(24).observation
    assert len(seen.unique()) > 24  # no two envs or episodes draw the same


@pytest.mark.parametrize("source", ["numpy", "module"])
def test_workers_draw_what_the_run_itself_would(source):
    setting = [*PPO, *odd("Noisy", source=source), "env.num_envs=2", "steps=48"]
    assert_same_run(train(*setting), train(*setting, "env.vector=async"))


def test_entropy_that_is_taken_within_an_episode_fails_the_check(cli):
    done = cli("check", *SMALL, *PPO, *odd("Noisy", source="fresh"))
    assert (done.status, "ignores its seed" in done.err) == (2, True)


def test_an_env_that_rebuilds_its_action_space_passes_the_check(cli):
    assert cli("check", *SMALL, *PPO, *odd("Rebuilding", source="space")).status == 0


def test_a_wrapper_that_counts_across_episodes_is_named(cli):
    setting = [*PPO, wrapper("odd_envs.Counting")]
    assert "Counting.progress" in cli("check", *SMALL, *setting).err
    run = train(*setting, "steps=48")
    assert "bring back Counting.progress" in cli("resume", run, "steps=72").err
    assert not result(run)["exact"]


@pytest.mark.parametrize("place", PLACES)
def test_a_count_is_found_wherever_it_is_kept(place):
    make = build(*odd("Remembering", place=place)).plan.task.make_env
    fresh, used = make(), make()
    for env in (used, fresh):
        env.reset(seed=0)
    used.step(0)
    sums = map(attributes.checksums, (fresh, used))
    assert attributes.differing_attributes(*sums) == [f"Remembering.{place}"]


@pytest.mark.slow
def test_what_is_too_large_to_compare_is_not_taken_for_equal(monkeypatch, cli):
    run = train(*PPO, *odd("Remembering", place="nowhere"), "steps=24")
    assert cli("resume", run, "steps=48").status == 0
    assert result(run)["exact"]
    monkeypatch.setattr(attributes, "MOST_OBJECTS", 20_000)
    assert "items (too large to compare)" in cli("resume", run, "steps=72").err
    assert not result(run)["exact"]


def test_only_an_env_whose_code_draws_from_the_globals_keeps_paying_for_it():
    class Drawing(gym.Env):
        def step(self, action):
            return np.random.rand()

    class Proper(gym.Env):
        def step(self, action):
            return np.float32(self.np_random.random())

    assert OwnRandomness(Drawing()).calls_to_watch is None
    assert OwnRandomness(Proper()).calls_to_watch == 200


def test_a_draw_is_found_in_an_env_that_has_no_source():
    scope = {"__name__": "typed_in", "gym": gym, "np": np}
    exec("class Drawing(gym.Env):\n def step(self, action): return np.random.rand()", scope)
    assert OwnRandomness(scope["Drawing"]()).calls_to_watch is None


def test_a_wrapper_that_reads_the_simulator_is_refused_for_a_dataset(cli):
    done = cli(*SMALL, *offline(record("CartPole-v1", 2, 5)), wrapper("odd_envs.Peeking"))
    assert (done.status, "Peeking reads the env's `state`" in done.err) == (2, True), done.err
