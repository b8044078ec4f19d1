import json
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rlx.util.yaml import read_stored_yaml

from helpers import ALGOS, result, train


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    return train(*ALGOS["ppo"], "steps=24", folder=tmp_path_factory.mktemp("real") / "run")


@pytest.fixture
def outputs(real):
    """Three runs, whose names and files' dates are in another order than their starts."""
    for name, day, lr, label, outcome in [
        ("a", 2, 0.01, "second\x1b[2J", {"status": "failed", "eval": None, "error": "It broke."}),
        ("sweep/lr=3", 3, 0.001, None, {}),
        ("z", 1, 0.001, "first", {"eval": {"return_mean": 12.5}}),
    ]:
        folder = shutil.copytree(real, Path("outputs", name))
        config = yaml.safe_load((real / "config.yaml").read_text()) | {"label": label, "seed": day}
        config["algo"]["lr"] = lr
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        (folder / "result.json").write_text(json.dumps(result(real) | outcome))
        (folder / "run.log").write_text(f"2025-01-0{day} 10:30:00,000 Starting\n")


@pytest.fixture
def listed(cli, outputs):
    return lambda *words: json.loads(cli("runs", *words, "--json").out)["runs"]


def test_runs_are_listed_newest_first(listed, cli):
    assert [run["seed"] for run in listed()] == [3, 2, 1]
    assert (listed()[1]["state"], listed()[1]["error"]) == ("failed", "It broke.")
    text = cli("runs").out
    assert " ".join(text.splitlines()[-1].split()) == (
        "2025-01-01 10:30 first ppo CartPole-v1 1 24 12.50 finished outputs/z"
    )
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("words", "seeds"),
    [
        ("algo.lr=1e-3", [3, 1]),
        ("algo.lr=1e-3 seed=1,2", [1]),
        ("algo=ppo env=Cart* state=failed", [2]),
        ("algo=sac", []),
        ("label=null", [3]),
        ("date=2025-01-02", [2]),
        ("network.hidden=[16]", [3, 2, 1]),
        ("network.hidden=[16,16]", []),
        ("outputs/sweep/lr=3 outputs/z", [3, 1]),
        ("last", [3]),
    ],
)
def test_filters(words, seeds, listed):
    assert [run["seed"] for run in listed(*words.split())] == seeds


@pytest.mark.parametrize(
    ("file", "text"),
    [("config.yaml", "["), ("config.yaml", "format: 1"), ("result.json", '{"format": 1}')],
)
def test_a_damaged_run_is_listed_with_the_others(file, text, listed):
    Path("outputs/a", file).write_text(text)
    assert [run["state"] for run in listed()] == ["finished", "unreadable", "finished"]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("algo.lrr=1", "Did you mean algo.lr?"),
        ("state=done", "done is no state"),
        ("nowhere", "nowhere is not a folder"),
    ],
)
@pytest.mark.usefixtures("outputs")
def test_a_mistake_is_named(word, message, cli):
    done = cli("runs", word)
    assert (done.status, message in done.err) == (2, True), done.err


@pytest.mark.parametrize("command", ["eval", "resume", "status", "diff outputs/z"])
@pytest.mark.usefixtures("outputs")
def test_last_is_the_run_that_started_last(command, cli):
    done = cli(*command.split(), "last", *["--trust"] * (command == "eval"))
    assert (done.status, f"last is {Path.cwd()}/outputs/sweep/lr=3" in done.err) == (0, True)


def test_last_without_runs_and_a_folder_of_that_name(real, cli):
    assert json.loads(cli("runs", "--json").out)["runs"] == []
    done = cli("eval", "last")
    assert (done.status, "but there is none" in done.err) == (2, True)
    shutil.copytree(real, "last")
    assert cli("eval", "last").status == 0


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
LOOK_ALIKES = st.sampled_from(["1e-3", "0x1f", "no", "~", "<<", "=", "2025-01-01", "1:30", ""])


@given(
    st.recursive(
        SCALARS | LOOK_ALIKES,
        lambda inner: st.lists(inner) | st.dictionaries(st.text() | LOOK_ALIKES, inner),
        max_leaves=12,
    )
)
def test_stored_yaml_is_read_as_pyyaml_reads_it(value):
    Path("stored.yaml").write_text(text := yaml.safe_dump({"key": value}))
    assert repr(read_stored_yaml(Path("stored.yaml"))) == repr(yaml.safe_load(text))
