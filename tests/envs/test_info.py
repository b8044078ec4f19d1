import numpy as np
import pytest

from rlx.envs.info import KeptInfo, entry

from helpers import ALGOS, SMALL, build, metrics, offline, record, research, result, train

DOORS = [*ALGOS["dqn"], *research("Doors", ends=False), "env.num_envs=2", "steps=40"]
# The mask is named in each, since the env allows no other actions.
DOORS += ["env.kwargs.shown=true", "spec.action_mask=observation.open"]
NATIVE = [f"env.vector=native env.kwargs.mode={mode}" for mode in ("SAME_STEP", "NEXT_STEP")]


@pytest.mark.parametrize("vector", ["env.vector=sync", "env.vector=async", *NATIVE])
def test_entries_are_kept_summed_up_and_logged(vector):
    keys = "[terms.room,terms.room:mean,terms.room:sum,terms.place,success,length]"
    setting = *DOORS, *vector.split(), "env.kwargs.ends=true"
    run = build(
        *setting, f"env.info_keys={keys}", f"eval.info_keys={keys.replace('terms.place,', '')}"
    )
    run.train()
    info = run.experience.buffer.read(np.arange(7), env=1).info
    assert info["terms", "room"].tolist() == [1, 2, 3, 4, 5, 1, 2]
    assert info["terms", "place"][1].tolist() == [2, -2]
    assert info["success"].tolist() == [0, 0, 0, 0, 1, 0, 0]
    expected = {"terms.room": 5, "terms.room:mean": 3, "terms.room:sum": 15, "success": 1}
    row = metrics(run.folder)[0]
    assert {key: row[f"train/{key}"] for key in expected} == expected
    assert (row["train/length"], row["train/info.length"]) == (5, 7)
    assert result(run.folder)["eval"]["info"] == expected | {"length": 7}


def test_a_branch_keeps_all_of_its_entries():
    rows = metrics(train(*DOORS, "env.info_keys=[terms:sum]", "eval.info_keys=[terms:sum]"))
    assert (rows[0]["train/terms.room"], rows[1]["eval/terms.room"]) == (15, 15)


def test_keeping_info_changes_nothing_that_is_learnt():
    runs = train(*DOORS), train(*DOORS, "env.info_keys=[terms]")
    assert result(runs[0]) == result(runs[1])


@pytest.mark.parametrize("group", ["env", "eval"])
def test_a_key_that_is_never_given_is_reported_and_not_logged(group, cli):
    done = cli(*SMALL, *DOORS, f"{group}.info_keys=[terms.rooms]", "hydra.run.dir=run")
    assert f"{group}.info_keys names terms.rooms, which the env never gave" in done.err
    assert "It gives: legal.now, length, name, terms.place, terms.room." in done.err
    assert not any("rooms" in name for row in metrics("run") for name in row)


def test_mistakes_are_refused(cli):
    done = cli(*SMALL, *DOORS, "env.info_keys=[name]")
    assert (done.status, "keeps numbers, but name is 'hall'" in done.err) == (2, True)
    done = cli(*SMALL, *offline(record("CartPole-v1", 2, 5)), "env.info_keys=[x]")
    assert (done.status, "use eval.info_keys" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "not finite"), ([1, 2], "shape"), ({"y": 1}, "x.y")]
)
def test_a_bad_value_is_named(value, message):
    with pytest.raises(ValueError, match=rf"info\['x'\].*{message}"):
        KeptInfo(["x"]).read({"x": value}, np.zeros(1))


def test_a_key_may_hold_dots():
    assert entry({"a.b": {"c": 1}, "a": {"b": {}}}, "a.b.c") == 1
