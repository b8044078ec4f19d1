"""`rlx import` of LeRobot, robomimic and Zarr. Minari itself reads what it writes."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import h5py
import minari
import numpy as np
import pyarrow.parquet
import pytest
import zarr

from helpers import SMALL, build, offline, result, train
from robot_files import (
    CAMERA,
    LENGTHS,
    action,
    frame,
    lerobot,
    read_frame,
    replay_buffer,
    robomimic,
    state,
    steps_of,
    write_video,
)

ID = "robot/arm-v0"
SECOND_VIDEO = {
    "v2.1": f"robot/videos/chunk-000/{CAMERA}/episode_000001.mp4",
    "v3.0": f"robot/videos/{CAMERA}/chunk-000/file-001.mp4",
}


class Arm(gym.Env):
    action_space = gym.spaces.Box(0, 20, (2,))

    def __init__(self, side=8, plain=False):
        pixels = gym.spaces.Box(0, 255, (side, side, 3), np.uint8)
        joints = gym.spaces.Box(0, 20, (3,))
        self.observation_space = joints if plain else gym.spaces.Dict(joints=joints, pixels=pixels)


gym.register("RobotArm-v0", Arm)


@pytest.fixture(autouse=True)
def own_datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))


@pytest.fixture
def imported(cli):
    def run(*arguments):
        done = cli("import", *arguments, "--id", ID)
        assert done.status == 0, done.err
        return list(minari.load_dataset(ID))

    return run


@pytest.fixture
def refused(cli):
    def run(*arguments):
        done = cli("import", *arguments, "--id", ID)
        assert done.status == 2, done.err
        assert not list(Path("datasets").rglob("*"))
        return done.err

    return run


def assert_whole(episodes, vector, *cameras, numbers=(0, 1, 2)):
    for number, episode in zip(numbers, episodes, strict=True):
        steps = steps_of([number])
        np.testing.assert_array_equal(episode.actions, [action(*each) for each in steps])
        np.testing.assert_array_equal(vector(episode)[:-1], [state(*each) for each in steps])
        for camera in cameras:
            assert camera(episode).dtype == np.uint8
            assert [*map(read_frame, camera(episode)[:-1])] == steps


def leaf(*path):
    def pick(episode):
        value = episode.observations
        for key in path:
            value = value[key]
        return value

    return pick


@pytest.mark.parametrize(("version", "codec"), [("v2.1", "libx264"), ("v3.0", "libsvtav1")])
def test_each_lerobot_step_gets_its_own_frames(version, codec, imported):
    episodes = imported(lerobot(version, codec=codec))
    assert_whole(episodes, leaf("state"), leaf("images", "top"), leaf("images", "wrist"))


def test_leaves_are_picked_renamed_and_resized(imported):
    picked = ["observation.arm=observation.state", f"observation.eye={CAMERA}"]
    episodes = imported(lerobot("v3.0"), "--resize", "24x16", "--map", *picked)
    assert {k: x.shape[1:] for k, x in episodes[0].observations.items()} == {
        "arm": (3,),
        "eye": (16, 24, 3),
    }
    assert_whole(episodes, leaf("arm"), leaf("eye"))


def test_rewards_are_read_and_an_early_done_flag_cuts_nothing(imported):
    for length, episode in zip(LENGTHS, imported(lerobot("v2.1", rewards=True)), strict=True):
        assert episode.rewards.tolist() == list(range(length))
        assert episode.terminations.nonzero()[0].tolist() == [length - 1]


@pytest.mark.parametrize("version", SECOND_VIDEO)
@pytest.mark.parametrize("fault", ["short", "gap", "missing", "pointer", "garbage"])
def test_a_bad_video_is_refused_by_name(version, fault, refused):
    lerobot(version)
    path, steps = Path(SECOND_VIDEO[version]), steps_of([1] if version == "v2.1" else [2, 1])
    path.unlink()
    if fault in ("short", "gap"):
        write_video(path, steps, dropped=[len(steps) - (1 if fault == "short" else 4)])
    elif fault != "missing":
        path.write_text("version https://git-lfs" if fault == "pointer" else "no video")
    cause = {"short": "frame 11 of episode 1", "gap": "frame 8 of episode 1"}
    cause |= {"missing": "is missing", "pointer": "git lfs pull", "garbage": "cannot be read"}
    message = refused("robot")
    assert str(path) in message
    assert cause[fault] in message


def test_a_short_clip_does_not_borrow_the_next_episodes_frames(refused):
    path = lerobot("v3.0") / "meta/episodes/chunk-000/file-000.parquet"
    rows = pyarrow.parquet.read_table(path).to_pylist()
    rows[2][f"videos/{CAMERA}/to_timestamp"] -= 0.1
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    assert "frame 4 of episode 2" in refused("robot")


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"codebase_version": "v1.6"}, "rlx reads v2.0, v2.1, v3.0"),
        ({"total_episodes": 4}, "counts 4 episodes"),
        ({"data_path": "../{episode_index}.parquet"}, "leads out of the folder"),
        ({"features": {"action": {}}}, "'dtype' is missing"),
    ],
)
def test_metadata_that_does_not_hold_is_refused(changed, message, refused):
    info = lerobot("v2.1") / "meta/info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | changed))
    assert message in refused("robot")


@pytest.mark.parametrize(("kept", "message"), [(slice(-1), "meta lists 7"), (slice(1, 9), "a gap")])
def test_a_table_that_lacks_rows_is_refused(kept, message, refused):
    path = lerobot("v2.1") / "data/chunk-000/episode_000000.parquet"
    pyarrow.parquet.write_table(pyarrow.parquet.read_table(path)[kept], path)
    assert message in refused("robot")


def test_robomimic_keeps_its_demonstrations_whole_and_in_order(imported):
    episodes = imported(robomimic(), "--resize", "16")
    assert_whole(episodes, leaf("robot0_eef_pos"), leaf("agentview_image"))
    assert read_frame(episodes[0].observations["agentview_image"][-1]) == (0, LENGTHS[0])
    assert [episode.terminations.sum() for episode in episodes] == [1, 1, 1]


def test_a_mask_filters_them(imported, refused):
    assert "Did you mean train?" in refused(robomimic(), "--filter", "trian")
    assert "names data/demo_7" in refused("lift.hdf5", "--filter", "stale")
    assert "robomimic's HDF5" in refused(replay_buffer(), "--filter", "train")
    episodes = imported("lift.hdf5", "--filter", "train")
    assert_whole(episodes, leaf("robot0_eef_pos"), numbers=(0, 2))


def test_any_groups_need_no_rewards_and_no_flags(imported):
    with h5py.File("own.h5", "w") as file:
        for n in range(3):
            file[f"run{n}/observations/qpos"] = [state(*each) for each in steps_of([n])]
            file[f"run{n}/action"] = [action(*each) for each in steps_of([n])]
    assert_whole(imported("own.h5"), leaf("qpos"))


def test_aloha_has_a_file_for_each_episode(imported):
    for n in range(3):
        with h5py.File(f"episode_{n}.hdf5", "w") as file:
            for name, value in {"qpos": state, "images/top": frame}.items():
                file[f"observations/{name}"] = [value(*each) for each in steps_of([n])]
            file["observations/depth"] = np.ones((LENGTHS[n], 40, 40), np.float16)
            file["action"] = [action(*each) for each in steps_of([n])]
    episodes = imported(*sorted(Path().glob("*.hdf5")), "--resize", "16")
    assert_whole(episodes, leaf("qpos"), leaf("images", "top"))
    assert episodes[0].observations["depth"].shape[1:] == (16, 16)


def test_imports_with_the_same_action_bounds_combine(cli, refused):
    assert "goes from 0.5 to 11.5, beyond" in refused(robomimic(), "--action-bounds=-5:5")
    assert "or 2 such pairs" in refused("lift.hdf5", "--action-bounds=0:9,0:9,0:9")
    arm = ["import", "lift.hdf5", "--map", "observation=obs/robot0_eef_pos"]
    for name, bounds in {"own": [], "given": ["--action-bounds=-5:5,0:20"]}.items():
        assert cli(*arm, *bounds, "--id", f"{name}-v0").status == 0
        assert cli(*arm, *bounds, "--id", f"{name}_train-v0", "--filter", "train").status == 0
    assert "--action-bounds" in cli(*SMALL, *offline("[own-v0,own_train-v0]")).err
    actions = build(*offline("[given-v0,given_train-v0]")).algorithm.policy.actions
    assert (actions.low.tolist(), actions.high.tolist()) == ([-5, 0], [5, 20])


@pytest.mark.parametrize("zipped", [None, "content", "folder"])
def test_a_zarr_replay_buffer(zipped, imported):
    path = replay_buffer()
    if zipped:
        path = shutil.make_archive(path, "zip", *([path] if zipped == "content" else [".", path]))
    assert_whole(imported(path), leaf("state"), leaf("img"))


def test_a_zarr_that_has_lost_a_file_is_refused(refused):
    Path(replay_buffer(), "data/action/2.0").unlink()
    assert "action lacks 1 of its 5 files" in refused("pusht.zarr")


def test_a_zarr_may_have_blank_chunks_and_begin_with_a_black_frame(imported):
    arrays = zarr.open_group(replay_buffer())["data"]
    arrays["state"][:5] = arrays["img"][0] = 0
    assert arrays["state"].nchunks_initialized == 4
    assert imported("pusht.zarr")[0].observations["img"].dtype == np.uint8


def test_an_env_takes_keywords_and_its_leaves_are_found_by_shape(imported):
    episodes = imported(replay_buffer(), "--resize", "16", "--env", "RobotArm-v0", "side=16")
    assert_whole(episodes, leaf("joints"), leaf("pixels"))
    assert minari.load_dataset(ID).env_spec.kwargs == {"side": 16}


def test_leaves_of_one_shape_are_not_guessed(refused, imported):
    arm = ["--resize", "8", "--env", "RobotArm-v0"]
    assert "needs --map observation.joints=" in refused(lerobot("v2.1"), *arm)
    assert "cannot be made" in refused("robot", *arm, "sied=3")
    assert_whole(imported("--env", "RobotArm-v0", "plain=true", "robot"), leaf())


def test_resize_must_have_frames_and_a_size(refused):
    assert "finds no frames" in refused(
        replay_buffer(), "--resize", "16", "--map", "observation=state"
    )
    assert "WIDTHxHEIGHT" in refused("pusht.zarr", "--resize", "0")


def test_data_without_rewards_is_cloned_and_refused_by_what_needs_them(imported, cli):
    imported(replay_buffer(), "--map", "observation=state")
    assert result(run := train(*offline(ID), "steps=2"))["baselines"] == {}
    for needs in ("algo=iql", "eval.offline=true", "dataset.best_fraction=0.5"):
        done = cli(*SMALL, *offline(ID), needs)
        assert (done.status, "has no rewards" in done.err) == (2, True)
    assert "has no rewards" in cli("eval", run, "--offline").err
    assert "no rewards" in cli("inspect", ID).out


def test_the_pusht_experiment_says_how_to_get_its_data(cli):
    done = cli("+experiment=pusht_flow", "logger=none")
    assert (done.status, "rlx import pusht/" in done.err) == (2, True)
