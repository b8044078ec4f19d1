"""Choosing episodes, collecting and inspecting datasets, and starting from another run."""

import json
import shutil

import minari
import numpy as np
import pytest
import torch

import rlx
from rlx.datasets import read_episodes

from helpers import (
    ALGOS,
    SMALL,
    SMALL_CNN,
    assert_same_run,
    build,
    episode,
    metrics,
    offline,
    record,
    result,
    toy,
    train,
    write_minari,
)
from toy_envs import Counter

FORMATS = ["hdf5", "arrow", "parquet"]
NOTHING = np.zeros((2, 1), np.float32), np.zeros(1, int)


def with_returns(*returns, **arguments):
    episodes = [episode(*NOTHING, np.array([float(value)])) for value in returns]
    return write_minari(episodes, **{"env": Counter()} | arguments)


@pytest.mark.parametrize(
    ("choice", "kept"),
    [
        ([], [3, -21, 20, 7, 5]),
        (["episodes=2"], [3, -21]),
        (["min_return=5"], [20, 7, 5]),
        (["best_fraction=0.4"], [20, 7]),
        (["min_return=0", "best_fraction=0.7", "episodes=2"], [20, 7]),
    ],
)
def test_episodes_are_chosen_across_combined_datasets(choice, kept):
    both = f"[{with_returns(3, -21, 20)},{with_returns(7, 5, data_format='arrow')}]"
    run = build(*offline(both), "algo.validation=0", *(f"dataset.{key}" for key in choice))
    assert run.experience.buffer.read(np.arange(len(run.experience.buffer))).reward.tolist() == kept


def test_an_impossible_choice_or_combination_is_refused(cli):
    dataset = with_returns(3, 4)
    assert "the best return" in cli(*SMALL, *offline(dataset), "dataset.min_return=5").err
    assert "more than the 2" in cli(*SMALL, *offline(dataset), "dataset.episodes=3").err
    assert "does not fit" in cli(*SMALL, *offline(f"[{dataset},{record('CartPole-v1', 1, 3)}]")).err


@pytest.mark.parametrize("data_format", FORMATS)
def test_an_episode_of_40000_steps_is_read_whole(data_format):
    seen = np.arange(40_001, dtype=np.float32)[:, None]
    dataset = write_minari(
        [episode(seen, np.zeros(40_000, int)), episode(*NOTHING)],
        env=Counter(),
        data_format=data_format,
    )
    long, short = read_episodes(dataset)
    assert (len(long), len(short)) == (40_000, 1)
    assert np.array_equal(long.next_observation, seen[1:])


@pytest.mark.parametrize("data_format", FORMATS)
def test_nested_and_text_infos_and_jpeg_frames_load_in_every_format(data_format):
    frames = np.random.default_rng(0).integers(0, 255, (3, 40, 36, 3), np.uint8)
    infos = {"deep": {"x": np.arange(3.0), "grid": np.ones((3, 2, 2))}, "word": ["a", "b", "c"]}
    env = rlx.load_env(
        train(*ALGOS["dqn"], *toy("Spaces", observation="channels_last"), *SMALL_CNN, "steps=1")
    )
    arguments = {"env": env, "data_format": data_format}
    (batch,) = read_episodes(
        write_minari([episode(frames, np.zeros(2, int), infos=infos)], **arguments)
    )
    assert (batch.info["deep", "x"].tolist(), batch.info["word"]) == ([1, 2], ["b", "c"])
    assert batch.info["deep", "grid"].shape == (2, 2, 2)
    dataset = write_minari([episode(frames, np.zeros(2, int))], **arguments)
    assert np.array_equal(
        next(read_episodes(dataset)).observation, minari.load_dataset(dataset)[0].observations[:-1]
    )


def test_normalised_scores_are_logged_where_there_are_references(capsys):
    live = ["env=gym", *toy("Counter"), "steps=1"]
    referenced = with_returns(1, env="Counter-v0", ref_min_score=1, ref_max_score=5)
    assert metrics(train(*offline(referenced), *live))[-1]["eval/normalized_score"] == 50
    assert "eval/normalized_score" not in metrics(train(*offline(with_returns(1)), *live))[-1]
    assert capsys.readouterr().err.count("no reference scores") == 1


def test_inspect_shows_the_lost_games_and_refuses_a_broken_dataset(cli):
    dataset = with_returns(20, -21, 19, 20)
    found = json.loads(cli("inspect", dataset, "--json").out)
    assert (found["episodes"], found["return"]["min"], found["return"]["median"]) == (4, -21, 19.5)
    assert "min -21" in cli("inspect", dataset).out
    done = cli("inspect", with_returns(1, np.nan))
    assert (done.status, "episode 1: rewards has the value nan" in done.err) == (2, True)


@pytest.mark.parametrize("observation", ["float64", "tuple", "odd_keys", "channels_last", "text"])
def test_a_collected_dataset_opens_in_minari_and_is_lossless(observation, cli):
    hidden = ["spec.exclude=[mission]"] if observation == "text" else []
    run = train(
        *ALGOS["dqn"],
        *toy("Spaces", observation=observation),
        *SMALL_CNN,
        *hidden,
        "wrapper.stack=2",
        "steps=1",
    )
    name = f"mine/{observation}-v0"
    assert cli("collect", run, "--id", name, "--episodes", 2).status == 0
    dataset = minari.load_dataset(name)
    env, (stored, _) = dataset.recover_environment(), read_episodes(name)
    env.reset(seed=next(dataset.storage.get_episode_metadata([0]))["seed"])
    for step in stored[:].to_list():
        np.testing.assert_equal(step["next_observation"], env.step(step["action"])[0])
    assert "exists already" in cli("collect", run, "--id", name, "--episodes", 1).err


def test_collecting_greedily_with_noise_and_at_random(cli):
    scaled = "wrapper.apply.w={_target_:toy_envs.Scaled,factor:100}"
    run = train(*ALGOS["td3"], *toy("Walk", continuous=True), scaled, "steps=1")
    policy, spreads = rlx.load_policy(run), {}
    for name, flags in {"greedy": [], "noisy": ["--noise", 0.1], "random": ["--random"]}.items():
        assert cli("collect", run, "--id", f"walk/{name}-v0", "--episodes", 8, *flags).status == 0
        steps = [step for batch in read_episodes(f"walk/{name}-v0") for step in batch[:].to_list()]
        spreads[name] = np.std(
            [step["action"] - policy(step["observation"] * 100) for step in steps]
        )
    assert spreads["greedy"] == 0 < spreads["noisy"] < 0.12 < spreads["random"]


def test_a_collected_atari_dataset_is_evaluated_with_its_pooling(cli):
    run = train(*ALGOS["dqn"], "env=atari", *SMALL_CNN, "steps=1", "eval.max_steps=5")
    assert cli("collect", run, "--id", "mine/pong-v0", "--episodes", 1).status == 0
    assert minari.load_dataset("mine/pong-v0")[0].observations.shape == (6, 210, 160, 3)
    env = build(*offline("mine/pong-v0"), "wrapper=atari", *SMALL_CNN).config["env"]
    assert (env["pooled_frames"], env["kwargs"]["frameskip"]) == (4, 1)


@pytest.fixture(scope="module")
def walks():
    return {kind: record("toy_envs:Walk-v0", 4, 17, continuous=kind) for kind in (False, True)}


@pytest.mark.parametrize(
    ("source", "target", "continuous"),
    [
        ("bc", "ppo", False),
        ("bc", "ppo", True),
        ("bc", "sac", True),
        ("iql", "td3", True),
        ("td3_bc", "sac", True),
        ("cql", "dqn", False),
    ],
)
def test_init_from_acts_as_its_source_did(source, target, continuous, walks):
    shared = ["normalization=dataset", "network.activation=relu"]
    first = train(*offline(walks[continuous]), f"algo={source}", *shared, "steps=5")
    run = build(
        *ALGOS[target],
        *toy("Walk", continuous=continuous),
        *shared,
        f"init_from={first}",
        "steps=1",
    )
    assert run.train()["eval"] == result(first)["eval"]
    if target == "td3":
        torch.testing.assert_close(
            run.algorithm.target_actor.state_dict(), run.algorithm.policy.actor.state_dict()
        )


def test_a_fine_tuned_run_resumes_without_its_source(walks, cli):
    source = train(*offline(walks[True]), "normalization=dataset", "steps=5")
    setting = [
        *ALGOS["sac"],
        *toy("Walk", continuous=True),
        "normalization=running",
        "env.num_envs=2",
        f"init_from={source}",
    ]
    straight, stopped = train(*setting, "steps=60"), train(*setting, "steps=30")
    shutil.rmtree(source)
    assert cli("resume", stopped, "steps=60").status == 0
    assert_same_run(stopped, straight)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["algo=ppo", "network.hidden=[8]"], "add: network.hidden=[16] network.activation=relu"),
        (["algo=dqn"], "does not fit algo=dqn"),
        (
            ["algo=ppo", "network.activation=relu", "normalization=running"],
            "add: normalization=none",
        ),
        (["algo=dqn", "env.id=CartPole-v1"], "observation has spec"),
        (["init_from=nowhere"], "is not a run's folder"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(change, message, walks, cli):
    source = train(*offline(walks[False]), "steps=1")
    done = cli(*SMALL, *toy("Walk"), f"init_from={source}", *change)
    assert (done.status, message in done.err) == (2, True), done.err


def test_one_refusal_names_every_override_that_is_needed(walks, cli):
    shape = ["network=gru", "network.memory=4", "normalization=dataset", "normalization.clip=3"]
    source = train(*offline(walks[False]), *shape, "batch=slices", "steps=1")
    going_on = [*ALGOS["ppo"], *toy("Walk"), f"init_from={source}", "steps=16"]
    mends = cli(*going_on).err.partition("To match it, add: ")[2].split()
    assert mends
    assert cli(*going_on, *mends).status == 0


@pytest.mark.parametrize(
    ("algo", "continuous"),
    [
        ("iql", False),
        ("iql", True),
        ("td3_bc", True),
        ("rebrac", True),
        ("cql", False),
        ("cql", True),
    ],
)
def test_each_offline_algorithm_resumes_exactly(algo, continuous, walks, cli):
    setting = [
        *offline(walks[continuous]),
        f"algo={algo}",
        *{"iql": ["algo.schedule_steps=9"], "cql": ["algo.target_every=4"]}.get(algo, []),
    ]
    stopped = train(*setting, "steps=5")
    assert cli("resume", stopped, "steps=12").status == 0
    assert_same_run(stopped, train(*setting, "steps=12"))
