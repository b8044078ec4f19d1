import sys
import uuid
from pathlib import Path

import gymnasium as gym
import h5py
import minari
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlx
from rlx.datasets import read_episodes
from rlx.datasets.logs import log
from rlx.errors import DataError

from helpers import offline, result, train

MAP = ["observation=x,y", "action=move", "reward=gain", "terminated=end", "episode=trial"]
CLEAN = """trial,x,y,move,gain,end
a,0.5,1,0,1,0
a,1.5,1,1,2,0
a,2.5,1,2,3,1
b,3.5,2,1,4,0
b,4.5,2,0,5,0
b,5.5,2,0,6,0
"""
# The first column of observations, actions, rewards, and whether it terminated.
WANTED = [
    ([0.5, 1.5, 2.5, 2.5], [0, 1, 2], [1, 2, 3], True),
    ([3.5, 4.5, 5.5], [1, 0], [4, 5], False),
]
WHOLE = [
    ([0.5, 1.5, 2.5, 7], [0, 1, 2], [1, 2, 3], True),
    ([3.5, 4.5, 5.5, 8], [1, 0, 0], [4, 5, 6], False),
]
X, MOVE, GAIN = np.arange(6) + 0.5, np.array([0, 1, 2, 1, 0, 0]), np.arange(1.0, 7)
ARRAYS = {"observations": X, "actions": MOVE, "rewards": GAIN, "terminals": np.arange(6) == 2}
WITH_LAST = np.array([0.5, 1.5, 2.5, 7, 3.5, 4.5, 5.5, 8])


def new_id():
    return f"logs/d{uuid.uuid4().hex[:8]}-v0"


def as_minari_reads(name):
    dataset = minari.load_dataset(name)
    assert dataset.total_steps == sum(len(each) for each in read_episodes(name))
    return [
        (e.observations[:, 0].tolist(), e.actions.tolist(), e.rewards.tolist(), e.terminations[-1])
        for e in dataset
        if e.terminations[-1] != e.truncations[-1]
    ]


@pytest.fixture
def imported(cli):
    def run(*arguments):
        done = cli("import", "--id", name := new_id(), *arguments)
        assert done.status == 0, done.err
        return as_minari_reads(name)

    return run


def saved(text, name="log.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


LINES = CLEAN.splitlines()
AS_SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("\nb,3", "\n\n,,,,,\n  \nb,3") + "\n\n",
    "a title": "Plant 7; reward log, March\n\n" + CLEAN,
    "words": CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",false\n"),
    "spaces and capitals": CLEAN.replace(",", " , ").replace("gain", "Gain"),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES),
    "interleaved": "\n".join(LINES[n] for n in (0, 1, 4, 5, 2, 6, 3)),
    "more columns": "\n".join(f'{line},"a, b",' for line in LINES),
}


@pytest.mark.parametrize("how", AS_SAVED)
def test_text_as_people_save_it(how, imported):
    assert imported(saved(AS_SAVED[how]), "--map", *MAP) == WANTED


def test_what_is_ambiguous_is_settled_by_a_flag(cli, imported):
    commas = saved(CLEAN.replace(",", ";").replace(".", ","))
    wide = saved(CLEAN, "wide.csv", "utf-16")
    for file, flag in [(commas, "--decimal ,"), (wide, "--encoding utf-16")]:
        assert flag in cli("import", file, "--id", new_id(), "--map", *MAP).err
        assert imported(file, *flag.split(), "--map", *MAP) == WANTED


@pytest.mark.parametrize(
    ("cell", "flags", "number"),
    [
        ("\u22120.5", "", -0.5),
        ("\u20131e\u22122", "", -0.01),
        ("1,250.5", "", 1250.5),
        ("\u22121,250,000", "", -1_250_000),
        ("1,25,000.5", "", 125_000.5),
        ("1\u202f250.5", "", 1250.5),
        ("1'250", "", 1250),
        ("1,250", "--decimal .", 1250),
        ("1,250", "--decimal ,", 1.25),
        ("\u22121.250,5", "--decimal ,", -1250.5),
        ("1,250", "", "separates thousands"),
        ("1.250,5", "", "add --decimal ,"),
        ("0,125", "", "add --decimal ,"),
        ("1,25.5", "", "not a number"),
        ("0.125", "--decimal ,", "cannot read"),
    ],
)
@pytest.mark.parametrize("file", ["log.csv", "log.parquet"])
def test_numbers_as_people_write_them(cell, flags, number, file, cli):
    table = pa.table({"obs": ["1"], "action": ["0"], "reward": [cell], "terminated": ["1"]})
    (pyarrow.csv.write_csv if file == "log.csv" else pyarrow.parquet.write_table)(table, file)
    done = cli("import", file, "--id", name := new_id(), *flags.split())
    if isinstance(number, str):
        assert (done.status, number in done.err) == (2, True), done.err
    else:
        assert minari.load_dataset(name)[0].rewards.tolist() == [number]


def test_a_decimal_point_in_another_column_settles_a_comma(imported):
    text = CLEAN.replace("2,3,1", '2,"3,000",1')
    assert imported(saved(text), "--map", *MAP)[0][2] == [1, 2, 3000]


def test_a_row_with_an_observation_alone_is_the_last(imported):
    text = CLEAN.replace("b,3.5", "a,7,1,,,\nb,3.5") + "b,8,2,,,\n"
    assert imported(saved(text), "--map", *MAP) == WHOLE
    assert imported(saved(text), "--map", *MAP[:-1]) == WHOLE


def test_the_summary(cli):
    done = cli("import", saved(CLEAN), "--id", new_id(), "--map", *MAP[:-1])
    for part in (
        "Discrete(3)",
        "1 terminated, 1 cut off",
        "1 were cut off",
        "from 6 to 9",
        "trial",
    ):
        assert part in done.out


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("4.5,2", "4.5,", "line 8: y is empty"),
        ("4.5,2", "NaN,2", "line 8: x is empty, NaN"),
        ("4.5,2", "4.5,1e39", "line 8: y is empty, NaN or too large"),
        ("4.5,2", "4.5,high", "line 8: y is 'high'"),
        ("4.5,2,0,5", "4.5,2,,", "line 8: move is empty"),
        ("0,5,0", "0,5,2", "line 8: end is 2, not true or false"),
        ("0,5,0", "0,5", "line 8 has 5 cells"),
        ("b,4.5", ",4.5", "line 8: trial is empty"),
        ("gain", "gian", "Did you mean gian?"),
        ("y,", "x,", "two columns named x|lacks"),
    ],
)
def test_a_fault_is_named_and_nothing_is_left(old, new, message, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    text = "A title\n" + CLEAN.replace(old, new).replace("\nb,3", "\n\nb,3")
    done = cli("import", saved(text), "--id", new_id(), "--map", *MAP)
    assert done.status == 2
    assert any(part in done.err for part in message.split("|")), done.err
    assert not any(Path("minari").iterdir())


@pytest.mark.parametrize(
    ("name", "flags"), [("episode_starts", "100100"), ("episode_end", "001001"), ("done", "001001")]
)
def test_other_marks_of_episodes_in_a_table(name, flags, imported):
    rows = [f"{flag},{line[2:]}" for flag, line in zip(flags * 2, LINES[1:] * 2, strict=True)]
    text = "\n".join([f"{name},obs_0,obs_1,action,reward,terminated", *rows])
    more = ["--map", f"episode={name}"] * (name == "episode_end")
    assert imported(saved(text), *more) == 2 * WANTED


def test_what_would_scramble_rows_or_columns_is_refused(cli):
    def refusal(*arguments):
        return cli("import", "--id", new_id(), *arguments).err

    noted = [
        f"{line},{note}" for line, note in zip(LINES, ["note", "", '"5 inch', *"aaaa"], strict=True)
    ]
    assert "is not closed" in refusal(saved("\n".join(noted)), "--map", *MAP)
    files = [saved(CLEAN.replace("x,y", names), f"{names}.csv") for names in ("ja,jb", "jb,ja")]
    assert "has ja,jb, but" in refusal(*files, "--map", "observation=j*", *MAP[1:])
    padded = {name: array.reshape(2, 3) for name, array in ARRAYS.items()}
    np.savez("log.npz", **padded, episode_lengths=[2, 3])
    assert "without padding" in refusal("log.npz")


def test_a_dataset_is_never_overwritten(cli):
    command = "import", saved(CLEAN), "--id", new_id(), "--map", *MAP
    assert cli(*command).status == 0
    assert "exists already" in cli(*command).err


def test_usual_names_need_no_map(imported):
    np.savez_compressed("log.npz", **ARRAYS)
    with h5py.File("log.hdf5", "w") as file:
        file.update(ARRAYS | {"infos/qpos": X, "metadata/algorithm": "SAC"})
    pyarrow.parquet.write_table(
        pa.table(ARRAYS | {"observations": [[x, 0] for x in X]}), "log.parquet"
    )
    numbered = CLEAN.replace(LINES[0], "episode,obs_0,obs_1,action,reward,terminated")
    for file in ("log.npz", "log.hdf5", "log.parquet", saved(numbered)):
        assert imported(file) == WANTED
    assert imported("log.npz", "log.hdf5") == 2 * WANTED


@pytest.mark.parametrize(
    "more",
    [
        {"observations": WITH_LAST},
        {"observations": np.asfortranarray(np.stack([WITH_LAST] * 2, 1))},
        {"next_observations": np.array([1.5, 2.5, 7, 4.5, 5.5, 8])},
        *(
            {"observations": WITH_LAST, "terminals": [True, False], name: values}
            for name, values in {
                "episode_ends": [3, 6],
                "episodes": [3, 3],
                "episode_starts": np.arange(6) % 3 == 0,
                "episode_lengths": [3, 3],
                "episode_boundaries": [0, 3, 6],
                "indices": [3],
                "episode_id": ["u", "u", "u", "v", "v", "v"],
            }.items()
        ),
        {
            name: array.reshape(2, -1)
            for name, array in (ARRAYS | {"observations": WITH_LAST}).items()
        },
    ],
)
def test_last_observations_in_every_layout(more, imported):
    np.savez("log.npz", **ARRAYS | more)
    assert imported("log.npz") == WHOLE


def test_an_episode_ends_where_the_next_observation_does_not_follow(imported):
    following = np.array([1.5, 2.5, 7, 4.5, 5.5, 8])
    np.savez("log.npz", **ARRAYS | {"next_observations": following, "terminals": np.zeros(6)})
    assert imported("log.npz") == [(*each[:3], False) for each in WHOLE]


def test_nothing_is_unpickled(cli):
    np.savez("log.npz", **ARRAYS | {"observations": np.array([{"a": 1}] * 6)})
    assert "Nothing is unpickled" in cli("import", "log.npz", "--id", new_id()).err


def test_an_envs_spaces_are_kept_to_and_its_runs_are_scored():
    steps = {"observation": np.zeros((6, 4)), "action": MOVE % 2, "reward": GAIN}
    rlx.import_arrays(name := new_id(), env="CartPole-v1", **steps)
    assert minari.load_dataset(name).observation_space == gym.make("CartPole-v1").observation_space
    assert result(train(*offline(name), "steps=2"))["eval"]
    with pytest.raises(DataError, match=r"row 2: action is 2, which is not in Discrete\(2\)"):
        rlx.import_arrays(new_id(), env="CartPole-v1", **steps | {"action": MOVE})
    with pytest.raises(DataError, match=r"shape \(4,\)"):
        rlx.import_arrays(new_id(), env="Pendulum-v1", **steps)


def test_an_env_may_be_in_the_working_directory(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", [p for p in sys.path if p not in ("", str(tmp_path))])
    Path("own_pole.py").write_text(
        "import gymnasium as gym\ngym.register('OwnPole-v0', gym.spec('CartPole-v1').entry_point)"
    )
    np.savez("log.npz", observations=np.zeros((6, 4)), actions=MOVE % 2, rewards=GAIN)
    done = cli("import", "log.npz", "--id", new_id(), "--env", "own_pole:OwnPole-v0")
    assert (done.status, "imports=[own_pole]" in done.err) == (0, True), done.err


@pytest.mark.parametrize(
    ("actions", "space", "never"),
    [
        (MOVE + 1, gym.spaces.Discrete(3, start=1), ""),
        (40 + 10 * MOVE, gym.spaces.Discrete(21, start=40), "18 of the 21"),
        (np.c_[MOVE - 1, 2 * MOVE], gym.spaces.MultiDiscrete([3, 5], start=[-1, 0]), "2 of the 8"),
    ],
)
def test_choices_have_the_bounds_of_the_data_and_gaps_are_asked_about(actions, space, never, cli):
    np.savez("log.npz", **ARRAYS | {"actions": actions})
    done = cli("import", "log.npz", "--id", name := new_id())
    if never:
        assert (done.status, f"{never} choices" in done.err) == (2, True)
        cli("import", "log.npz", "--id", name, "--actions", "discrete")
    assert minari.load_dataset(name).action_space == space
    policy = rlx.load_policy(train(*offline(name), "steps=2"))
    assert policy(np.zeros(1, np.float32)) in space


def test_nested_observations_and_continuous_actions():
    seen = {"image": np.zeros((7, 40, 40, 3), np.uint8), "arm": {"angle": np.arange(7.0)}}
    rlx.import_arrays(name := new_id(), observation=seen, action=X[:, None], reward=GAIN)
    dataset = minari.load_dataset(name)
    assert dataset.action_space == gym.spaces.Box(0.5, 5.5, (1,))
    assert dataset[0].observations["arm"]["angle"].ravel().tolist() == list(range(7))
    assert dataset.observation_space["image"].dtype == np.uint8


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from("---TC")), min_size=1, max_size=30))
def test_every_step_that_is_kept_has_its_true_successor(rows):
    machines, ends = map(np.array, zip(*rows, strict=True))
    wanted = {}
    for row, (machine, end) in enumerate(rows):
        later = [n for n in range(row + 1, len(rows)) if machines[n] == machine]
        if end == "T" or (end == "-" and later):
            wanted[row] = None if end == "T" else later[0]
    number = np.arange(len(rows), dtype=float)
    arrays = {"observation": number, "action": number + 0.5, "reward": number, "episode": machines}
    if not wanted:
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log, "BLOCK_BYTES", 24)  # so that rows are gathered from many blocks
        flags = {"terminated": ends == "T", "truncated": ends == "C"}
        rlx.import_arrays(
            name := new_id(), **arrays, **flags, keep_terminals="all", ends="truncated"
        )
    found = {}
    for episode in minari.load_dataset(name):
        seen = episode.observations.ravel()
        assert seen[:-1].tolist() == episode.rewards.tolist() == list(episode.actions.ravel() - 0.5)
        found |= zip(seen[:-1], np.where(episode.terminations, None, seen[1:]), strict=True)
    assert found == wanted
