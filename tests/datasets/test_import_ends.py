"""Imports of real play, whose true episodes and ends are known."""

import re
import uuid
from functools import cache

import gymnasium as gym
import h5py
import minari
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import rlx
from rlx.errors import DataError

STEPS = "observation", "action", "reward"
POLICIES = {
    "CartPole-v1": lambda seen: int(seen[2] + seen[3] > 0),
    "Acrobot-v1": lambda seen: 2 * int(seen[5] > 0),
}


@cache
def played(env_id, limit=None):
    """Twelve episodes. Every third is random: CartPole then falls, and Acrobot times out."""
    env, rows = gym.make(env_id, max_episode_steps=limit), []
    env.action_space.seed(0)
    for episode in range(12):
        seen, over = env.reset(seed=episode)[0], False
        while not over:
            action = env.action_space.sample() if episode % 3 == 1 else POLICIES[env_id](seen)
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append((seen, action, reward, following, terminated, truncated, episode))
            seen, over = following, terminated or truncated
    roles = *STEPS, "next_observation", "terminated", "truncated", "episode"
    log = dict(zip(roles, map(np.array, zip(*rows, strict=True)), strict=True))
    assert log["terminated"].any()
    assert log["truncated"].any()
    return log


def only(log, *roles):
    return {role: log[role] for role in (*STEPS, *roles)}


def true_ends(log, has_last=False):
    """Each episode's length and whether it terminated. A cut-off one needs its last observation."""
    finals = np.flatnonzero(log["terminated"] | log["truncated"])
    ends = zip(np.diff(finals, prepend=-1), log["terminated"][finals], strict=True)
    return [(length - (not fell and not has_last), fell) for length, fell in ends]


def new_id():
    return f"ends/d{uuid.uuid4().hex[:8]}-v0"


def ends_of(name):
    return [(len(each), each.terminations[-1]) for each in minari.load_dataset(name)]


@pytest.fixture(params=["python", "csv"])
def imported(request, cli):
    """Gives the ends, or a refusal with its options as `name value`."""

    def from_python(arrays, **options):
        try:
            rlx.import_arrays(name := new_id(), **arrays, **options)
        except DataError as error:
            return re.sub(r"='?([\w]+)'?", r" \1", str(error))
        return ends_of(name)

    def from_csv(arrays, **options):
        columns = {}
        for role, values in arrays.items():
            if values.ndim > 1:
                columns |= {f"{role}_{n}": column for n, column in enumerate(values.T)}
            else:
                columns["terminal" if role == "terminated" else role] = values
        pyarrow.csv.write_csv(pa.table(columns), "log.csv")
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        done = cli("import", "log.csv", "--id", name := new_id(), *flags)
        return done.err.replace("-", "_") if done.status == 2 else ends_of(name)

    return from_python if request.param == "python" else from_csv


def test_one_flag_for_any_end(imported):
    log = played("CartPole-v1")
    arrays = only(log) | {"terminated": log["terminated"] | log["truncated"]}
    assert imported(arrays, env="CartPole-v1") == true_ends(log)
    assert "time_limit 500" in imported(arrays)
    assert imported(arrays, time_limit=500) == true_ends(log)
    assert all(fell for _, fell in imported(arrays, time_limit="none"))


def test_one_flag_for_any_end_beside_timeouts(imported):
    log = played("CartPole-v1", 60)
    arrays = only(log, "truncated") | {"terminated": log["terminated"] | log["truncated"]}
    assert "ends truncated" in imported(arrays)
    assert imported(arrays, ends="truncated") == true_ends(log)
    assert all(fell for _, fell in imported(arrays, ends="terminated"))


def test_a_fall_at_the_time_limit_stays_one_if_the_flag_tells_ends_apart(imported):
    log = played("CartPole-v1")
    fell = log["terminated"].copy()
    fell[log["truncated"].argmax()] = True
    wanted = true_ends(log)
    wanted[wanted.index((499, False))] = (500, True)
    assert imported(only(log, "episode") | {"terminated": fell}, env="CartPole-v1") == wanted


@pytest.mark.parametrize("marks", ["terminated", "episode"])
def test_a_log_with_a_shorter_limit_than_the_envs(marks, imported):
    log = played("CartPole-v1", 60)
    arrays = only(log | {"terminated": log["terminated"] | log["truncated"]}, marks)
    assert "time_limit 60" in imported(arrays, env="CartPole-v1")
    assert imported(arrays, env="CartPole-v1", time_limit=60) == true_ends(log)


@pytest.mark.parametrize("marks", ["episode", "next_observation"])
def test_early_ends_without_flags_terminate(marks, imported):
    log = played("Acrobot-v1")
    arrays, wanted = only(log, marks), true_ends(log, marks == "next_observation")
    assert imported(arrays, env="Acrobot-v1") == wanted
    assert "time_limit 500" in imported(arrays)
    assert imported(arrays, time_limit=500) == wanted
    assert {fell for _, fell in imported(arrays, ends="terminated")} == {True}
    assert {fell for _, fell in imported(arrays, ends="truncated")} == {False}


def test_an_episode_that_the_file_cuts_short_does_not_terminate(imported):
    log = played("Acrobot-v1")
    stop = np.searchsorted(log["episode"], 11) + 5
    arrays = {role: values[:stop] for role, values in only(log, "episode").items()}
    assert imported(arrays, env="Acrobot-v1") == [*true_ends(log)[:11], (4, False)]


def test_timeouts_that_nothing_marks(imported):
    log = played("CartPole-v1")
    assert "time_limit 500" in imported(only(log, "terminated"), env="CartPole-v1")
    assert imported(only(log, "terminated"), time_limit=500) == true_ends(log)


def test_no_end_at_all(imported):
    arrays = {role: values[:120] for role, values in only(played("CartPole-v1", 60)).items()}
    assert "no episode ends" in imported(arrays)
    assert "no episode ends" in imported(arrays, env="CartPole-v1")
    assert imported(arrays, ends="truncated") == [(119, False)]
    assert imported(arrays, time_limit=50) == [(49, False), (49, False), (19, False)]


def test_shuffled_steps(imported):
    log = only(played("CartPole-v1", 60), "next_observation", "terminated")
    arrays = {role: values[:40][::-1] for role, values in log.items()}
    assert "40 of 40 episodes would be a single step" in imported(arrays)
    assert imported(arrays, ends="truncated") == [(1, False)] * 40


def maze(flagged):
    """Twenty episodes of 50 steps, with the terminal flag at these steps of each."""
    row = np.arange(1000)
    near = np.isin(row % 50, flagged)
    arrays = {"observation": row * 1.0, "action": row % 2, "reward": near * 1.0}
    return arrays | {"terminated": near, "truncated": row % 50 == 49}


@pytest.mark.parametrize("flagged", [range(34, 50), [34, 35, 36, 40, 41]])
def test_a_terminal_flag_that_stays_true(flagged, imported):
    arrays = maze(flagged)
    assert "keep_terminals first" in imported(arrays)
    assert imported(arrays, keep_terminals="first") == [(35, True)] * 20
    assert imported(arrays, keep_terminals="none") == [(49, False)] * 20


def test_the_first_terminal_step_keeps_its_true_successor():
    arrays = maze(range(34, 50)) | {"observation": np.arange(1020.0)}
    rlx.import_arrays(name := new_id(), **arrays, keep_terminals="first")
    assert minari.load_dataset(name)[2].observations.ravel().tolist() == list(range(102, 138))


def test_a_lasting_flag_with_no_other_mark_of_episodes(imported):
    arrays = only(maze(range(34, 50)), "terminated")
    assert imported(arrays, keep_terminals="first", time_limit="none") == [(35, True)] * 20


@pytest.mark.slow
def test_a_task_of_one_step_needs_no_option(imported):
    assert imported(only(maze(range(50)), "terminated")) == [(1, True)] * 1000


def save_groups(log, group="data/demo_{}"):
    with h5py.File("log.hdf5", "w") as file:
        for episode in range(12):
            own = {role: values[log["episode"] == episode] for role, values in log.items()}
            arrays = {"actions": own["action"], "rewards": own["reward"]}
            arrays["dones"] = own["terminated"] | own["truncated"]
            for name, role in (("obs", "observation"), ("next_obs", "next_observation")):
                arrays |= {f"{name}/cart": own[role][:, :2], f"{name}/pole": own[role][:, 2:]}
            file.create_group(group.format(episode)).update(arrays)
        file["mask/train"] = [b"demo_0"]


@pytest.mark.parametrize(
    ("group", "mapped"),
    [
        ("data/demo_{}", "observation=data/demo_*/obs/* action=data/demo_*/actions"),
        ("data/demo_{}", "observation=*/obs/cart,*/obs/pole action=*/actions reward=*/rewards"),
        ("data/demo_{}", "observation=obs/* action=data/demo_*/actions"),
        ("episode_{}", "observation=obs/cart,obs/pole"),
    ],
)
def test_a_group_for_each_episode(group, mapped, cli):
    save_groups(log := played("CartPole-v1"), group)
    name = new_id()
    done = cli("import", "log.hdf5", "--id", name, "--env", "CartPole-v1", "--map", *mapped.split())
    assert done.status == 0, done.err
    assert ends_of(name) == true_ends(log, has_last=True)
    seen = np.concatenate([each.observations[1:] for each in minari.load_dataset(name)])
    assert np.array_equal(seen, log["next_observation"])


def test_a_group_that_is_no_whole_episode_is_named(cli):
    save_groups(played("CartPole-v1", 60))
    with h5py.File("log.hdf5", "r+") as file:
        file["data/demo_3/dones"][-2] = True
    assert "--keep-terminals first" in cli("import", "log.hdf5", "--id", new_id()).err
    with h5py.File("log.hdf5", "r+") as file:
        del file["data/demo_10/actions"]
    assert "data/demo_10 has no actions" in cli("import", "log.hdf5", "--id", new_id()).err


def test_groups_that_share_their_steps_are_columns_in_the_order_of_their_numbers(cli):
    with h5py.File("log.hdf5", "w") as file:
        file.update({f"arms/{n}/torque": np.full(3, n + 0.5) for n in range(12)})
        file.update(observations=np.arange(4.0), rewards=np.ones(3))
    cli("import", "log.hdf5", "--id", name := new_id(), "--map", "action=arms/*/torque")
    assert minari.load_dataset(name)[0].actions.tolist() == [[n + 0.5 for n in range(12)]] * 3


def test_a_group_beside_the_actions_is_no_episode(cli):
    with h5py.File("log.hdf5", "w") as file:
        file.update(dict.fromkeys(("seen", "actions", "rewards", "infos/actions"), np.ones(3)))
    assert "log.hdf5 has no observations" in cli("import", "log.hdf5", "--id", new_id()).err


def test_a_file_for_each_episode(cli):
    log, files = played("Acrobot-v1"), [f"{episode}.npz" for episode in range(12)]
    for episode, file in enumerate(files):
        np.savez(file, **{role: log[role][log["episode"] == episode] for role in STEPS})
    cli("import", *files, "--id", name := new_id(), "--env", "Acrobot-v1")
    assert ends_of(name) == true_ends(log)
