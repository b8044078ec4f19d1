"""Variants, `env.set`, and wrappers that are for training only."""

import json
from pathlib import Path

import numpy as np
import pytest

import rlx
from rlx.errors import ConfigError

from helpers import ALGOS, build, metrics, offline, record, research, result, train, wrapper
from research_envs import Dial

DIAL = [*research("Dial"), "algo.rollout_steps=20", "algo.epochs=1", "steps=40"]
DOUBLED = "{_target_:research_envs.Scaled,by:2}"


@pytest.fixture(autouse=True)
def no_steps_yet():
    Dial.steps.clear()


def levels(*overrides):
    """Of each episode's first step."""
    data = rlx.env_dataset(rlx.compose([*DIAL, "steps=1000", *overrides]))
    return [data.reset()[0][0] for _ in range(200)]


def test_each_way_to_vary_the_env_is_scored_and_changes_no_training():
    variants = [
        "variants.by_kwargs.kwargs.level=2",
        "variants.by_set.set.level=3",
        f"variants.wrapped.wrappers=[{DOUBLED},{DOUBLED}]",
        "variants.same=null",
        "eval.variants=[by_kwargs,by_set,wrapped,same]",
    ]
    varied, plain = (train(*DIAL, "eval.every=20", *more) for more in (variants, []))
    scores = {name: each["return_mean"] for name, each in result(varied)["evals"].items()}
    assert scores == {"by_kwargs": 10, "by_set": 15, "wrapped": 20, "same": 5}
    assert [r["step"] for r in metrics(varied) if r.get("eval/by_set/return_mean") == 15] == [
        20,
        40,
    ]
    assert result(varied) | {"evals": {}} == result(plain)


def test_a_saved_policy_is_scored_in_a_new_variant(cli):
    run = train(*DIAL, "variants.high.set.level=3")
    new = "variants.new.kwargs.length=2"
    for arguments, score in [(["--variant", "high"], 15), (["--variant", "new", new], 2), ([], 5)]:
        assert json.loads(cli("eval", run, "--json", *arguments).out)["return_mean"] == score
    both = json.loads(cli("eval", run, "--json", "eval.variants=[high,new]", new).out)
    assert list(both["evals"]) == ["high", "new"]
    assert "Did you mean high?" in cli("eval", run, "--variant", "hihg").err
    assert rlx.load_env(run, variant="high").unwrapped.level == 3


def test_an_offline_run_has_variants():
    short = ["variants.short.kwargs.max_episode_steps=3", "eval.variants=[short]"]
    run = train(*offline(record("CartPole-v1", 3, 10)), "steps=2", *short)
    assert result(run)["evals"]["short"]["lengths"] == [3]


def test_a_variants_argument_wins_over_the_runs_own_set():
    variants = "variants={low:{kwargs:{level:0.5}},own:{set:{level:null}},long:{set:{length:7}}}"
    run = train(*DIAL, "env.set.level=4", variants, "eval.variants=[low,own,long]")
    assert [each["return_mean"] for each in result(run)["evals"].values()] == [2.5, 5, 28]
    assert result(run)["eval"]["return_mean"] == 20


def test_nested_arguments_are_merged_and_a_parents_null_takes_its_entries_away():
    own = [
        "env.kwargs.physics={wind:1,obstacles:2,more:{a:1}}",
        "env.set.physics.wind=5",
        "env.set.physics.more.a=6",
    ]
    run = train(*DIAL, *own, "variants.v={kwargs:{physics:{wind:7}},set:{physics:{more:null}}}")
    assert rlx.load_env(run, variant="v").unwrapped.physics == {
        "wind": 7,
        "obstacles": 2,
        "more": {"a": 1},
    }


def test_a_wrapper_for_training_only_is_left_out_of_scores():
    run = train(*DIAL, wrapper("research_envs.Scaled", by=10, _training_only_="true"))
    assert metrics(run)[0]["train/return"] == 50
    assert result(run)["eval"]["return_mean"] == 5


def test_draws_follow_their_distributions():
    uniform, logs = (
        levels("env.set.level={uniform:[1,3]}"),
        levels("env.set.level={log_uniform:[0.01,100]}"),
    )
    assert len(set(uniform)) == 200
    assert np.quantile(uniform, [0, 0.5, 1]) == pytest.approx(
        [1, 2, 3], abs=0.21
    )  # three standard errors
    assert np.quantile(np.log10(logs), [0, 0.5, 1]) == pytest.approx([-2, 0, 2], abs=0.42)
    assert set(levels("env.set.level={choice:[2,7]}")) == {2, 7}


@pytest.mark.parametrize("schedule", ["{start:0,end:30,steps:30}", "[[0,0],[10,10],[30,30]]"])
def test_a_schedule_follows_the_runs_steps_and_evaluation_has_its_end(schedule):
    run = train(*DIAL, "steps=50", "env.num_envs=2", f"env.set.level={schedule}")
    assert Dial.steps[:50] == [0] * 10 + [10] * 10 + [20] * 10 + [30] * 20
    assert result(run)["eval"]["return_mean"] == 150


def test_paths_lead_through_mappings_and_arrays_and_whole_numbers_stay_whole():
    nested = ["env.set.physics.wind.1=2.5", "env.set.physics.obstacles={uniform:[4,9]}"]
    physics = rlx.load_env(train(*DIAL, *nested)).unwrapped.physics
    assert physics["wind"].tolist() == [0, 2.5]
    assert physics["obstacles"] in range(4, 10)
    assert type(physics["obstacles"]) is int


def test_what_set_cannot_reach_is_told(capsys):
    train(*DIAL, "env.set.age=1")
    assert "reset overwrites env.set.age" in capsys.readouterr().err


def test_a_native_env_takes_fixed_values():
    run = train(*ALGOS["ppo"], "steps=24", "env.vector=native", "env.set.x_threshold=1e-9")
    assert metrics(run)[0]["train/length"] == 1
    assert result(run)["eval"]["lengths"] == [1]


def test_a_dataset_says_what_its_recording_had_set(cli):
    run = train(*ALGOS["ppo"], "steps=24", "variants.moon.set.gravity=1.6")
    assert cli("collect", run, "--variant", "moon", "--id", "moon-v0", "--episodes", 2).status == 0
    assert rlx.load_env(train(*offline("moon-v0"), "steps=1")).unwrapped.gravity == 1.6


def test_a_variants_module_needs_trust(cli):
    run = train(*ALGOS["ppo"], "steps=24")
    config = Path(run, "config.yaml")
    config.write_text(config.read_text().replace("variants: {}", "variants: {a: {id: 'b:C-v0'}}"))
    assert "--trust" in cli("eval", run, "--variant", "a").err


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env.set.levle=2", "Dial has no levle. Did you mean level?"),
        ("env.set.physics.wnid=2", "Did you mean wind?"),
        ("env.set.level={unifrom:[1,2]}", "{uniform: [A, B]}"),
        ("env.set.level={uniform:[-1e308,1e308]}", "too wide a range"),
        ("env.set.level={uniform:[2,1]}", "the lower one first"),
        ("env.set.level={log_uniform:[0,1]}", "above 0"),
        ("env.set.level={start:0,end:1}", "is not a schedule"),
        ("env.set.level=[[5,0],[5,1]]", "the steps must rise"),
        ("env.set.level=high", "cannot be high: the env has 1.0"),
        ("env.set.physics.wind=[1,2,3]", "cannot be [1,2,3]"),
        ("env.set.step=1", "names code"),
        ("env.set.__dict__.level=1", "names code"),
        ("variants.a.kwarg.level=2", "Did you mean variants.a.kwargs?"),
        ("variants.a.wrappers=[3]", "variants.a.wrappers.0"),
        ("variants.a.kwargs.size=3 eval.variants=[a]", "The variant a has other spaces"),
        ("variants.a.kwargs.colour=3 eval.variants=[a]", "With variants.a"),
        ("variants.a.set.levle=3 eval.variants=[a]", "variants.a.set.levle"),
        ("variants.a.set.level=null eval.variants=[a]", "takes nothing of env.set away"),
        ("eval.variants=[a]", "not among `variants`"),
        (
            wrapper(
                "gymnasium.wrappers.ReshapeObservation", shape=[1, 2], _training_only_="true"
            ).replace(", ", ","),
            "_training_only_",
        ),
    ],
)
def test_refusals(overrides, message):
    with pytest.raises(ConfigError) as error:
        build(*DIAL, *overrides.split())
    assert message in str(error.value)


def test_a_native_env_refuses_draws():
    with pytest.raises(ConfigError, match=r"env\.vector=async"):
        build("env.vector=native", "env.set.gravity={uniform:[1,2]}")
