"""A dataset gets what its env would get, and stays as it was written."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pyarrow as pa
import pytest
from minari.storage import get_dataset_path

import rlx
from rlx.datasets import read_episodes
from rlx.datasets.minari.formats import ArrowReader

from helpers import (
    SMALL,
    SMALL_CNN,
    assert_same_run,
    build,
    episode,
    odd,
    offline,
    record,
    result,
    toy,
    train,
    wrapper,
    write_minari,
)

FLATTEN = wrapper("gymnasium.wrappers.FlattenObservation")
CLONING = ["steps=60", "algo.lr=0.03"]
INVADERS = ["env=atari", "env.id=ALE/SpaceInvaders-v5", *SMALL_CNN]


def targets(**kwargs):
    """Perfect play of `Target`."""
    env, episodes = gym.make("odd_envs:Target-v0", **kwargs), []
    for seed in range(4):
        seen = [env.reset(seed=seed)[0], *(env.step(0)[0] for _ in range(20))]
        columns = {key: np.array([each[key] for each in seen]) for key in seen[0]}
        episodes.append(episode(columns, (columns["target"][:-1, 0] > 0).astype(np.int64)))
    return write_minari(episodes, env=env)


@pytest.mark.parametrize("recorded", [["target", "noise"], ["noise", "target"]])
@pytest.mark.parametrize("live", ["[target,noise]", "[noise,target]"])
def test_a_flattened_dict_has_the_same_columns_in_dataset_and_env(recorded, live, cli):
    setting = [*offline(targets(keys=recorded)), FLATTEN, *CLONING]
    env = ["env=gym", *odd("Target", keys=live)]
    assert result(train(*setting, *env))["eval"]["return_mean"] == 20
    without_env = train(*setting, "env=none")
    assert json.loads(cli("eval", without_env, *env, "--json").out)["return_mean"] == 20
    tuned = train(*env, FLATTEN, "network.activation=relu", f"init_from={without_env}", "steps=1")
    assert result(tuned)["eval"]["return_mean"] == 20


def test_what_a_wrapper_draws_is_the_same_for_dataset_and_env():
    name = record("CartPole-v1", 1, 5)
    run = build(*offline(name), wrapper("odd_envs.Projected"), "seed=3")
    live = run.plan.task.evaluation_env().reset(seed=0)[0]
    assert np.array_equal(run.experience.buffer.read(np.arange(1)).observation[0], live)


@pytest.fixture(scope="module")
def invaders(tmp_path_factory):
    from rlx.cli import main

    run = train(*INVADERS, "steps=1", "eval.episodes=0", folder=tmp_path_factory.mktemp("run"))
    request = ["--id", "invaders/random-v0", "--episodes", "1", "--random", "--jpeg"]
    assert main(["collect", str(run), *request, "eval.max_steps=9999"]) == 0
    return "invaders/random-v0"


def test_atari_data_has_clipped_rewards_and_ends_at_lost_lives(invaders):
    run = build(*offline(invaders), "algo=cql", *INVADERS)
    (game,), buffer = read_episodes(invaders), run.experience.buffer
    steps = buffer.read(np.arange(len(buffer)))
    assert game.reward.max() > 1
    assert steps.reward.tolist() == game.reward.sign().tolist()
    assert run.plan.dataset_return == game.reward.sum()
    lives = game.info["lives"].numpy()
    lost = [*np.flatnonzero(np.diff(lives) < 0) + 1]
    assert (len(lost), steps.terminated.nonzero()[:3, 0].tolist()) == (3, lost)
    after = steps.observation[lost[0] + 1]
    assert (after == steps.next_observation[lost[0], -1]).all()  # a new stack, as a live env has


def test_the_cql_experiment_clips_rewards(invaders):
    buffer = build("+experiment=atari_cql", *offline(invaders)[1:], *SMALL_CNN).experience.buffer
    assert buffer.rewards(np.arange(len(buffer))).max() == 1


@pytest.mark.slow
def test_life_loss_is_refused_if_the_data_cannot_show_it(cli):
    setting = [
        *SMALL,
        *offline(record("ALE/SpaceInvaders-v5", 1, 5)),
        *INVADERS,
        "eval.max_steps=9999",
    ]
    done = cli("check", *setting, "algo=cql")
    assert (done.status, "Add env.life_loss=false" in done.err) == (2, True)
    assert cli("check", *setting, "algo=cql", "env.life_loss=false").status == 0
    assert cli("check", *setting).status == 0  # cloning takes no notice of ends


def test_actions_outside_the_box_are_clipped_and_every_run_says_so(recwarn):
    data = episode(np.zeros((4, 3), np.float32), np.array([[5.0], [0.5], [-9.0]], np.float32))
    name = write_minari([data], env=gym.make("Pendulum-v1"))
    for _ in range(2):
        run = build(*offline(name), "steps=1")
        run.train()
        assert run.experience.buffer.read(np.arange(3)).action.flatten().tolist() == [2, 0.5, -2]
        assert "2 actions lie outside their bounds" in (run.folder / "run.log").read_text()
    assert not [each for each in recwarn if "must have values" in str(each.message)]


@pytest.mark.parametrize("damage", ["zeroed", "cut short", "deleted", "manifest"])
def test_a_damaged_cache_is_built_again(damage, monkeypatch, tmp_path):
    monkeypatch.setenv("RLX_CACHE_DIR", str(tmp_path / "cache"))
    setting = [*offline(record("Pendulum-v1", 4, 200)), "steps=3"]
    sound = train(*setting)
    (file,) = Path("cache").glob(f"datasets/*/{'*.json' if damage == 'manifest' else '0.bin'}")
    content = file.read_bytes()
    file.write_bytes(bytes(4096) + content[4096:] if damage == "zeroed" else content[:120])
    if damage == "deleted":
        file.unlink()
    again = train(*setting)
    assert "is damaged, so it is built again" in (again / "run.log").read_text()
    assert_same_run(again, sound)


def test_damage_to_a_collected_dataset_is_refused(cli):
    assert cli("collect", train("steps=1"), "--id", "harmed/a-v0", "--episodes", 3).status == 0
    file = get_dataset_path("harmed/a-v0") / "data" / "main_data.hdf5"
    first = next(read_episodes("harmed/a-v0")).observation[0].numpy().tobytes()
    file.write_bytes(file.read_bytes().replace(first, bytes(len(first))))
    done = cli(*SMALL, *offline("harmed/a-v0"))
    assert (done.status, f"{file} is damaged" in done.err) == (2, True)


def test_a_dataset_that_has_moved_is_taken_by_its_content(cli):
    shutil.copytree(get_dataset_path(record("CartPole-v1", 3, 9)), "first")
    whole, run = (train(*offline("first"), f"steps={steps}") for steps in (8, 4))
    Path("first").rename("second")
    assert "add dataset.id=" in cli("resume", run, "steps=8").err
    other = cli("resume", run, "steps=8", f"dataset.id={record('CartPole-v1', 2, 9)}")
    assert (other.status, "has other content" in other.err) == (2, True)
    assert cli("resume", run, "steps=8", "dataset.id=second").status == 0
    assert_same_run(run, whole)


@pytest.mark.slow
def test_paths_count_from_where_the_command_was_typed(cli):
    shutil.copytree(get_dataset_path(record("CartPole-v1", 3, 9)), "data")
    Path("reward.txt").write_text("4")
    elsewhere = [*SMALL, "hydra.job.chdir=true", "steps=1"]
    assert cli(*elsewhere, *offline("data"), "hydra.run.dir=a").status == 0
    assert cli(*elsewhere, "network.activation=relu", "init_from=a", "-m", "seed=0,1").status == 0
    assert cli(*elsewhere, *odd("Shaped", file="reward.txt"), "hydra.run.dir=b").status == 0
    assert result("b")["eval"]["return_mean"] == 4


@pytest.mark.parametrize(
    ("env_id", "said"),
    [("Broken-v0", "made for an older simulator"), ("Guess-v7", "is registered as Guess-v0")],
)
def test_a_dataset_outlives_its_env(env_id, said, cli):
    name = record("odd_envs:Guess-v0", 3, 1)
    path = get_dataset_path(name) / "data" / "metadata.json"
    metadata = json.loads(path.read_text())
    metadata["env_spec"] = json.dumps(json.loads(metadata["env_spec"]) | {"id": env_id})
    path.write_text(json.dumps(metadata))
    run = train(*offline(name), "steps=1")
    assert (result(run)["eval"], said in (run / "run.log").read_text()) == (None, True)


@pytest.mark.parametrize("shape", [(40, 40, 1), (40, 40, 4)])
def test_images_that_jpeg_cannot_hold_are_stored_without_loss(shape, cli):
    run = train(*odd("Shaped", shape=str(list(shape))), *SMALL_CNN, "steps=1")
    done = cli("collect", run, "--id", name := f"odd/c{shape[2]}-v0", "--episodes", 1, "--jpeg")
    assert (done.status, "without loss" in done.err) == (0, True)
    assert minari.load_dataset(name)[0].observations.shape == (2, *shape)


def test_a_leaf_that_no_spec_describes_can_be_excluded(cli):
    assert "spec.exclude=[history]" in cli(*SMALL, *toy("Spaces", observation="ragged")).err
    run = train(*toy("Spaces", observation="ragged"), "spec.exclude=[history]", "steps=4")
    assert rlx.load_policy(run)(rlx.load_env(run).reset(seed=0)[0]) in (-1, 0, 1)
    refused = cli("collect", run, "--id", "odd/ragged-v0", "--episodes", 1)
    assert (refused.status, "Minari cannot store" in refused.err) == (2, True)


@pytest.mark.parametrize("shape", [(3, 4), (50,), (44, 49)])
@pytest.mark.parametrize("old", [False, True])
def test_arrow_infos_have_their_shape_however_minari_stored_it(shape, old):
    values = np.arange(2 * np.prod(shape)).reshape(2, *shape)
    column = pa.FixedSizeListArray.from_arrays(values.reshape(-1), int(np.prod(shape)))
    stored = bytes(shape) if old else ",".join(map(str, shape)).encode()
    field = pa.field("x", column.type, metadata={"shape": stored})
    infos = pa.StructArray.from_arrays([column], fields=[field])
    reader = ArrowReader(Path(), gym.spaces.Discrete(1), gym.spaces.Discrete(1), "arrow")
    assert np.array_equal(reader._plain(infos)["x"], values)
