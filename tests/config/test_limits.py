import re
from pathlib import Path
from typing import get_args

import pytest
from annotated_types import Le

import rlx
from rlx.config import registry, search_path
from rlx.evaluation.episodes import EvalSettings
from rlx.util.yaml import read_yaml

from helpers import REPOSITORY, SMALL

DQN = "algo=dqn"


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ("network.hidden=[1e9]", "network.hidden"),
        ("network.hidden=[60000,60000]", "Lower network.hidden"),
        ("wrapper.stack=1e9", "wrapper.stack"),
        ("batch.size=1e10", "batch.size"),
        (f"{DQN} batch.size=1e9 network.hidden=[4096]", "Lower batch.size"),
        (f"{DQN} batch=nstep batch.n=1e9", "batch.n"),
        (f"{DQN} buffer.capacity=1e30", "buffer.capacity"),
        ("algo.lr=1e39", "algo.lr"),
        ("algo.lr={start:1e39,end:0,steps:10}", "algo.lr"),
        ("algo.entropy_weight=[[0,1e39],[5,0]]", "algo.entropy_weight"),
        ("algo.log_std=-1e39", "algo.log_std"),
        ("algo.rollout_steps=1e30", "algo.rollout_steps"),
        ("env.num_envs=1e9", "env.num_envs"),
        ("env=atari wrapper.size=4096", "Lower network.image_features"),
        ("eval.episodes=1e12", "eval.episodes"),
        ("logger=wandb logger.project=" + "p" * 129, "logger.project"),
        ("-m seed=range(0,1000000000)", "100,000 jobs"),
        ("-m seed=range(999) algo.epochs=range(1,999)", "100,000 jobs"),
        ("hydra/sweeper=optuna algo.lr=range(0.1,1,1e-12)", "100,000 jobs"),
        ("hydra/sweeper=optuna algo.lr=0.1,0.2 hydra.sweeper.seeds=1e9", "sweeper.seeds"),
    ],
)
def test_an_absurd_size_is_refused_by_name(keys, named, cli):
    done = cli(*SMALL, *keys.split())
    assert (done.status, named in done.err) == (2, True), done.err


def test_a_number_that_means_never_is_no_absurd_size(cli):
    assert cli("check", *SMALL, DQN, "steps=1e30", "algo.target_every=1e30").status == 0


BOMB = "env:\n  kwargs:\n    k0: x\n" + "".join(
    f"    k{level + 1}: " + f"${{env.kwargs.k{level}}}" * 10 + "\n" for level in range(10)
)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a": "defaults: [a]"}, "lists itself"),
        ({"a": "defaults: [b]", "b": "defaults: [a]"}, "list each other"),
        ({"a": "defaults: [b, b]", "b": "seed: 1"}, "more than once"),
        ({"a": BOMB}, "expands past the limit"),
    ],
)
@pytest.mark.parametrize("flags", [[], ["--cfg", "job", "--resolve"], ["-m"]])
def test_a_config_that_never_ends_is_refused(files, message, flags, cli):
    Path("experiments").mkdir()
    for name, text in files.items():
        Path("experiments", f"{name}.yaml").write_text(text)
    done = cli("+experiment=a", *flags)
    assert (done.status, message in done.err) == (2, True), done.err


def upper_limits(annotation):
    if isinstance(annotation, Le) and isinstance(annotation.le, int):
        return [annotation.le]
    return [limit for part in get_args(annotation) for limit in upper_limits(part)]


def test_the_manual_states_each_limit():
    page = (REPOSITORY / "docs/configuration.md").read_text().partition("## Size limits")[2]
    stated = {
        key: int(limit.replace(",", ""))
        for keys, limit in re.findall(r"^\| (.*) \| ([\d,]+) \|", page, re.MULTILINE)
        for key in re.findall(r"`([\w.]+)`", keys)
    }
    sections = [
        (g, registry.parameters(g, n)) for g in registry.GROUPS for n in registry.SHIPPED[g]
    ]
    declared = {
        f"{group}.{key}": limit
        for group, keys in [*sections, ("eval", registry.parameters_of(EvalSettings))]
        for key, parameter in keys.items()
        for limit in upper_limits(parameter.annotation)
        if limit > 1
    }
    assert stated == declared


def test_many_variants_do_not_have_the_files_read_again_for_each(monkeypatch):
    def reads(count):
        variants = "".join(f"  v{n}: {{kwargs: {{g: {n}}}}}\n" for n in range(count))
        Path("experiments").mkdir(exist_ok=True)
        Path("experiments/many.yaml").write_text(f"variants:\n{variants}")
        calls = []
        monkeypatch.setattr(search_path, "read_yaml", lambda p: calls.append(p) or read_yaml(p))
        rlx.compose(["+experiment=many"])
        return len(calls)

    assert reads(80) == reads(2)
