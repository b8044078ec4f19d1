"""Which add-ons run, as files, the command line and sweeps say."""

import json
from pathlib import Path

import pytest
import yaml

import rlx

from helpers import ALGOS, SMALL, contents, toy

FILES = {
    "listed": "addons: [episodic, rnd]",
    "keyed": "addons:\n  rnd: {weight: 0.5}",
    "more": "defaults: [listed]\naddons:\n  gail: {}\n  rnd: {weight: 0.25}",
    "fewer": "defaults: [keyed]\naddons: [episodic]",
    "blank": "addons:\n  rnd:",
    "grouped": "defaults:\n  - addons: rnd",
}


@pytest.fixture(autouse=True)
def experiments():
    Path("experiments").mkdir()
    for name, text in FILES.items():
        Path(f"experiments/{name}.yaml").write_text(text)


@pytest.mark.parametrize(
    ("overrides", "names", "weight"),
    [
        ("addons=[rnd,episodic] addons.rnd.weight=2", ["rnd", "episodic"], 2),
        ("addons.rnd.weight=2 addons=[episodic,rnd]", ["episodic", "rnd"], 2),
        ("addons=rnd", ["rnd"], 1),
        ("+experiment=listed", ["episodic", "rnd"], 1),
        ("+experiment=listed ~addons.episodic addons.rnd.weight=3", ["rnd"], 3),
        ("+experiment=keyed", ["rnd"], 0.5),
        ("+experiment=keyed addons=[episodic,rnd]", ["episodic", "rnd"], 0.5),
        ("+experiment=keyed addons=[]", [], None),
        ("+experiment=keyed addons=none", [], None),
        ("+experiment=more", ["episodic", "rnd", "gail"], 0.25),
        ("+experiment=fewer", ["episodic"], None),
    ],
)
def test_a_list_replaces_and_a_mapping_adds(overrides, names, weight):
    addons = rlx.compose(overrides.split()).addons
    assert (list(addons), addons.get("rnd", {}).get("weight")) == (names, weight)


@pytest.mark.parametrize(
    ("name", "message"), [("blank", "`rnd: {}`"), ("grouped", "`addons: [rnd]`")]
)
def test_a_file_that_could_mean_two_things_is_refused(name, message, cli):
    done = cli(f"+experiment={name}")
    assert (done.status, message in done.err) == (2, True), done.err


def test_the_shown_config_has_their_defaults(cli):
    shown = yaml.safe_load(cli("+experiment=keyed", "addons=[rnd]", "--cfg", "job").out)
    assert shown["addons"] == {"rnd": {"weight": 0.5, "lr": 1e-4, "hidden": [64, 64]}}


@pytest.mark.slow
def test_a_sweep_compares_them_and_grows(cli):
    setting = *SMALL, *ALGOS["ppo"], *toy("Walk"), "steps=24", "imports=[own_addons]"
    axes = "addons=[],[bonus],[double]", "addons.bonus.weight=1,2"
    assert cli("-m", *setting, *axes, "hydra.sweep.dir=sweep").status == 0
    done = cli("resume", "sweep", "--add", "addons=[double,bonus]")
    assert done.status == 0, done.err
    rows = json.loads(cli("report", "sweep", "--json").out)["rows"]
    assert sorted(row["group"] for row in rows) == [
        "addons=[]",
        "addons=[bonus] addons.bonus.weight=1.0",
        "addons=[bonus] addons.bonus.weight=2.0",
        "addons=[double,bonus] addons.bonus.weight=1.0",
        "addons=[double,bonus] addons.bonus.weight=2.0",
        "addons=[double]",
    ]


def test_a_resume_cannot_change_them(cli):
    cli(*SMALL, *ALGOS["ppo"], "steps=24", "addons=[rnd]", "hydra.run.dir=run")
    for override in ("addons=[]", "addons=[episodic]", "addons.rnd.weight=3"):
        done = cli("resume", "run", "steps=48", override)
        assert (done.status, "cannot change addons" in done.err) == (2, True), done.err


def test_a_secret_in_an_addons_key_is_in_no_file(cli, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2hunter2")
    Path("tokens.py").write_text(
        "import rlx\n"
        "class Mine(rlx.Addon):\n"
        "    def __init__(self, setup, token: str = ''):\n"
        "        super().__init__(setup)\n"
        "        assert len(token) == 14\n"
        "rlx.register('addon', 'with_token', Mine)\n"
    )
    own = "imports=[tokens]", "addons=[with_token]", "addons.with_token.token=${oc.env:TOKEN}"
    assert cli(*SMALL, *ALGOS["ppo"], "steps=24", *own, "hydra.run.dir=run").status == 0
    assert not any(b"hunter2" in content for content in contents("run").values())
