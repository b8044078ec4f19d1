"""Reading and converting files that Minari itself writes."""

import dataclasses
import http.server
import json
import shutil
import sys
import threading
from pathlib import Path

import gymnasium as gym
import h5py
import imageio_ffmpeg
import minari
import numpy as np
import pytest
import torch
import yaml
from minari.storage import get_dataset_path

import rlx
from rlx.datasets import read_episodes
from rlx.datasets.demos import record as demos
from rlx.envs.atari import GreyFrames

from helpers import (
    QUIET,
    SMALL,
    SMALL_CNN,
    build,
    episode,
    metrics,
    offline,
    record,
    result,
    train,
    write_minari,
)
from toy_envs import Counter

ATARI_BC = ["+experiment=atari_bc", *SMALL_CNN, "steps=2"]


def numbered(lengths, **arguments):
    """Step t of episode k has the observation and reward 100 k + t, and the action t mod 2."""
    episodes = []
    for k, length in enumerate(lengths):
        serial = 100.0 * k + np.arange(length + 1)
        episodes.append(
            episode(serial[:, None].astype("float32"), np.arange(length) % 2, serial[:-1])
        )
    return write_minari(episodes, **{"env": Counter()} | arguments)


def edit_metadata(dataset_id, change):
    path = get_dataset_path(dataset_id) / "data/metadata.json"
    metadata = json.loads(path.read_text())
    change(metadata)
    path.write_text(json.dumps(metadata))


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_each_step_pairs_its_own_observation_action_and_reward(data_format):
    run = build(
        *offline(numbered([3, 5, 2], data_format=data_format)),
        "algo.validation=0",
        "wrapper.stack=2",
    )
    steps = run.experience.buffer.read(np.arange(10))
    serial = torch.tensor([0, 1, 2, 100, 101, 102, 103, 104, 200, 201.0])
    assert torch.equal(steps.reward, serial)
    assert torch.equal(steps.action, serial.long() % 2)
    assert torch.equal(
        steps.observation[..., 0], torch.stack([serial - (serial % 100 > 0).float(), serial], 1)
    )
    assert torch.equal(steps.next_observation[..., 0], torch.stack([serial, serial + 1], 1))


def test_faramas_atari_layout_stays_aligned_and_is_preprocessed_as_the_live_env_is():
    dataset = record("ALE/Skiing-v5", 3, 25, repeat_action_probability=0.0)
    run = build(*ATARI_BC, *offline(dataset), "algo.validation=0", "eval.episodes=2")
    steps, grey = (
        run.experience.buffer.read(np.arange(75)),
        GreyFrames(gym.make("ALE/Skiing-v5"), 84),
    )
    for k, stored in enumerate(minari.load_dataset(dataset).iterate_episodes()):
        own, frames = (
            steps[25 * k : 25 * (k + 1)],
            np.array([grey.observation(f) for f in stored.observations]),
        )
        assert np.array_equal(own.observation[:, -1], frames[:-1])
        assert np.array_equal(own.next_observation[:, -1], frames[1:])
        assert np.array_equal(own.action, stored.actions)
        assert np.array_equal(own.reward, stored.rewards)
    assert np.array_equal(
        next(read_episodes(dataset)).observation, minari.load_dataset(dataset)[0].observations[:-1]
    )

    run.train()
    env = rlx.load_env(run.folder)
    assert (env.spec.id, env.unwrapped.ale.getFloat("repeat_action_probability")) == (
        "ALE/Skiing-v5",
        0,
    )
    starts = {env.reset(seed=seed)[1]["episode_frame_number"] for seed in range(3)}
    assert len(starts) > 1
    assert env.step(0)[4]["episode_frame_number"] - 4 in starts
    assert imageio_ffmpeg.count_frames_and_secs(run.folder / "videos/step_2.mp4")[0] == 31


def test_whole_episodes_are_held_out_and_validated():
    run = build(*offline(numbered([4] * 10)), "algo.validation=0.2", "steps=3")
    run.train()
    trained, held = (
        set((b.read(np.arange(len(b))).reward // 100).tolist())
        for b in (run.experience.buffer, run.experience.held_out)
    )
    assert (len(trained), len(held), trained & held) == (8, 2, set())
    assert {"validation/loss", "validation/accuracy", "train/accuracy"} <= metrics(run.folder)[
        0
    ].keys()


def test_conversion_happens_once_for_each_content_and_preprocessing(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("RLX_CACHE_DIR", str(tmp_path / "cache"))
    dataset = numbered([3, 4])
    shutil.copytree(get_dataset_path(dataset), "copy")

    def converts(*overrides):
        build(*overrides)
        return "Converting" in capsys.readouterr().err

    assert converts(*offline(dataset))
    assert not converts(*offline("copy"), "seed=1", "wrapper.stack=2")
    assert not converts(*offline("copy/data"))
    assert converts(*offline(dataset), "wrapper.apply.w={_target_:toy_envs.Scaled,factor:2}")
    function = "{_target_:gymnasium.wrappers.TransformObservation,observation_space:null,"
    function += "func:{_target_:my_function.change,_partial_:true}}"
    for factor in (1, 100):
        Path("my_function.py").write_text(f"def change(observation): return observation * {factor}")
        sys.modules.pop("my_function", None)  # as in a new process
        assert converts(*offline(dataset), f"wrapper.apply.w={function}")
    with h5py.File("copy/data/main_data.hdf5", "a") as file:
        file["episode_1/rewards"][0] = 7
    assert converts(*offline("copy"))


def test_infos_are_aligned_with_their_steps():
    infos = {
        "after_reset": np.arange(4),
        "deep": {"short": np.arange(3)},
        "word": ["a", "b", "c", "d"],
    }
    dataset = write_minari(
        [episode(np.zeros((4, 1), "float32"), np.zeros(3, int), infos=infos)], env=Counter()
    )
    (batch,) = read_episodes(dataset)
    assert batch.info["after_reset"].tolist() == [1, 2, 3]
    assert batch.info["deep", "short"].tolist() == [0, 1, 2]
    assert (batch.info["word"], batch.episode_info["word"]) == (["b", "c", "d"], ["a"])
    assert batch.reward.dtype == torch.float64


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"observations": np.zeros((3, 1), "float32")},
            "episode 1: observations has 3 rows but must have 4 rows",
        ),
        ({"observations": np.zeros((4, 2), "float32")}, "episode 1: observations has shape (4, 2)"),
        ({"observations": np.full((4, 1), np.nan)}, "episode 1: observations has the value nan"),
        ({"actions": np.array([0, 1, 2])}, "episode 1: actions has the value 2 at index 2"),
        ({"rewards": np.array([0, np.inf, 0])}, "episode 1: rewards has the value inf"),
        (
            {"terminations": np.array([True, False, True])},
            "episode 1: it has an end flag at step 0",
        ),
    ],
)
def test_a_broken_episode_is_refused_by_number_and_leaf(changes, message, cli):
    sound = episode(np.zeros((4, 1), "float32"), np.zeros(3, int))
    done = cli(
        *SMALL,
        *offline(write_minari([sound, dataclasses.replace(sound, **changes)], env=Counter())),
    )
    assert (done.status, message in done.err) == (2, True), done.err


def test_a_truncated_file_is_refused(cli):
    dataset = numbered([3])
    path = get_dataset_path(dataset) / "data/main_data.hdf5"
    path.write_bytes(path.read_bytes()[:2000])
    done = cli(*SMALL, *offline(dataset))
    assert (done.status, "episode 0: it cannot be read" in done.err) == (2, True)


@pytest.mark.parametrize("env_id", [None, "MyCart-v0", "planted:Env-v0", "Pendulum-v1"])
def test_without_a_fitting_registered_env_training_goes_on_and_nothing_is_imported(env_id, cli):
    Path("planted.py").write_text("raise SystemExit('imported')")
    dataset = numbered([3, 3])
    if env_id:
        named = json.dumps({"id": env_id, "entry_point": "planted:Env", "kwargs": {}})
        edit_metadata(dataset, lambda metadata: metadata.update(env_spec=named))
    done = cli(*SMALL, *offline(dataset), "steps=2", "hydra.run.dir=run")
    assert "evaluation is skipped" in done.err
    assert "Did you mean" not in done.err  # nobody typed the id
    assert (result("run")["status"], result("run")["eval"]) == ("finished", None)
    assert cli("resume", "run", "steps=3").status == 0
    assert cli("eval", "run", "env=gym", "env.id=toy_envs:Counter-v0").status == 0


def test_a_named_env_or_declared_spec_that_does_not_fit_the_dataset_is_refused(cli):
    setting = [*SMALL, *offline(numbered([3]))]
    assert "to match the dataset" in cli(*setting, "env=gym").err
    declared = ["spec.observation={type:unbounded,shape:[2]}", "spec.action={type:categorical,n:2}"]
    assert "to match the declared spec" in cli(*setting, "env=none", "spec=declared", *declared).err


def test_a_mistake_in_env_kwargs_is_refused_rather_than_skipped(cli):
    assert cli(*SMALL, *offline(record("CartPole-v1", 1, 3)), "env.kwargs.typo=1").status == 2


def test_a_wrapper_that_changes_actions_is_refused(cli):
    sticky = (
        "wrapper.apply.w={_target_:gymnasium.wrappers.StickyAction,repeat_action_probability:0.9}"
    )
    done = cli(*SMALL, *offline(numbered([9])), sticky)
    assert (done.status, "a recording cannot follow" in done.err) == (2, True)


@pytest.mark.parametrize("server", ["refuses", "has nothing", "is silent"])
@pytest.mark.slow
def test_a_failed_download_says_where_the_files_go_and_leaves_none(server, cli, monkeypatch):
    class Empty(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    monkeypatch.setattr(
        "rlx.datasets.minari.download.SILENT_SECONDS", 3 if server == "is silent" else 60
    )
    with http.server.HTTPServer(("127.0.0.1", 0), Empty) as hub:
        port = 9 if server == "refuses" else hub.server_port
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{port}")
        if server == "has nothing":
            threading.Thread(target=hub.serve_forever, daemon=True).start()
        done = cli(*ATARI_BC, *offline("atari/skiing/expert-v0"))
        if server == "has nothing":
            hub.shutdown()
    folder = get_dataset_path("atari/skiing/expert-v0")
    assert (done.status, folder.exists()) == (2, False)
    assert f"Put its files in {folder / 'data'}" in done.err
    assert "Retrying" not in done.err
    assert ("timed out" in done.err) == (server == "is silent")


@pytest.fixture
def short_demo(monkeypatch, tmp_path):
    """The built-in player, in games that are cut off early."""
    demo = demos.DEMOS[name := "rlx/pong/scripted-v1"]
    short = dataclasses.replace(gym.spec(demo.env_id), id="ShortPong-v0", max_episode_steps=150)
    monkeypatch.setitem(gym.registry, short.id, short)
    monkeypatch.setitem(demos.DEMOS, name, dataclasses.replace(demo, env_id=short.id, steps=300))
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return name


@pytest.mark.slow
def test_the_main_job_in_small(short_demo, cli):
    done = cli(*ATARI_BC, *QUIET, "eval.episodes=2", "hydra.run.dir=run")
    assert done.status == 0
    assert "played by a script" in done.err
    for label in (
        "Clone",
        "Demonstrator",
        "Random policy",
        "step_2.mp4",
        str(Path("run").absolute()),
    ):
        assert label in done.out

    assert short_demo in minari.list_local_datasets()
    recorded = minari.load_dataset(short_demo)
    assert recorded.total_steps == 300
    env, game = recorded.recover_environment(), recorded[1]
    starts = [
        each["options"]["idle_frames"] for each in recorded.storage.get_episode_metadata([0, 1])
    ]
    assert {start % 2 for start in starts} == {0, 1}
    env.reset(seed=1)
    for _ in range(starts[1]):
        env.unwrapped.ale.act(0)
    frames = [env.unwrapped.ale.getScreenRGB(), *(env.step(action)[0] for action in game.actions)]
    assert np.abs(np.array(frames, int) - game.observations).mean() < 3
    assert (
        yaml.safe_load(Path("run/config.yaml").read_text())["env"]["kwargs"][
            "repeat_action_probability"
        ]
        == 0.25
    )
    assert json.loads(Path("run/system.json").read_text())["dataset"]["id"] == short_demo
    assert "Recording" not in cli(*ATARI_BC, *QUIET, "eval.episodes=0").err


def test_an_interrupted_recording_leaves_no_dataset(short_demo, monkeypatch):
    def interrupted(env, rng):
        if games:
            raise KeyboardInterrupt
        games.append(env)
        return lambda observation: 0

    games = []
    monkeypatch.setitem(
        demos.DEMOS, short_demo, dataclasses.replace(demos.DEMOS[short_demo], player=interrupted)
    )
    with pytest.raises(KeyboardInterrupt):
        train(*ATARI_BC)
    assert len(games) == 1
    assert minari.list_local_datasets() == {}
