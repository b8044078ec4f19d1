"""A name does not say what a number means, and no two numbers share one."""

import math

import pytest

import rlx
from rlx.algorithms.dqn import DQN
from rlx.algorithms.ppo import PPO
from rlx.ranges import Positive

from helpers import ALGOS, SMALL, build, metrics, paired, record, result, train

LEVER = paired("Lever", length=4)


def logged(run, name):
    return [row[name] for row in metrics(run) if name in row]


def test_the_best_return_is_the_highest_whatever_its_variant_is_called():
    variant = ["variants.sensor_error.set.sign=1.0", "eval.variants=[sensor_error]"]
    metric = "eval/sensor_error/return_mean"
    keys = ["env.set.sign=-1.0", "eval.every=4", "algo.gamma=0", "algo.lr=0.05", "steps=80"]
    scores = []
    for seed in range(3):  # of which some start with the other action
        run = train(
            *ALGOS["dqn"], *LEVER, *variant, *keys, f"seed={seed}", f"checkpoint.best_by={metric}"
        )
        scores += logged(run, metric)
        assert result(run)["best"]["value"] == max(logged(run, metric))
    assert set(scores) == {-4, 4}


def test_the_direction_of_a_users_metric_must_be_given(cli):
    keys = [*SMALL, *LEVER, "eval.info_keys=[wave]", "checkpoint.best_by=eval/wave", "steps=1"]
    done = cli(*keys)
    assert (done.status, "checkpoint.best_is=lowest" in done.err) == (2, True)
    assert cli(*keys, "checkpoint.best_is=lowest").status == 0


class Chatty(DQN):
    def update(self, data, step):
        return super().update(data, step) | {"train/mine": 1.0, "train/return": 0.5}


def test_an_info_key_is_never_mixed_with_another_number():
    data = ["dataset=minari", f"dataset.id={record('paired_envs:Lever-v0', 2, 4)}"]
    online = ["algo=iql", "env=gym", "batch.offline_share=0.5", "algo.warmup_steps=8"]
    keys = ["env.info_keys=[weight,mine]", "eval.info_keys=[value]", "steps=40"]
    run = train(*online, *data, *LEVER, *keys, "eval.offline=true", "eval.offline_steps=10")
    assert (logged(run, "train/info.weight"), logged(run, "eval/info.value")) == ([1000], [3])
    assert logged(run, "train/weight")[0] <= 100

    rlx.register("algo", "chatty", Chatty)
    own = [
        f"algo.{k}={'null' if v is None else v}"
        for k, v in build("algo=dqn").config["algo"].items()
    ]
    run = train("algo=chatty", *own[1:], *ALGOS["dqn"][1:], *LEVER, *keys, "env.set.sign=0.0")
    names = "mine", "algo.mine", "return", "algo.return"
    assert [logged(run, f"train/{name}") for name in names] == [[1000], [1], [0], [0.5]]


@pytest.mark.parametrize("vector", ["sync", "async"])
def test_an_episodes_highest_and_lowest_value(vector, cli):
    keys = "[wave:max,wave:min,wave:mean]"
    both = [f"env.info_keys={keys}", f"eval.info_keys={keys}", f"env.vector={vector}"]
    run = train(*ALGOS["ppo"], *LEVER, *both, "steps=24")
    for section in ("train", "eval"):
        found = [logged(run, f"{section}/wave:{name}") for name in ("max", "min", "mean")]
        assert found == [[9], [-7], [1.25]]


@pytest.mark.parametrize("key", ["env", "eval"])
def test_an_unknown_summary_is_refused_before_training(key, cli):
    done = cli(*SMALL, *LEVER, f"{key}.info_keys=[wave:maximum]", "hydra.run.dir=run")
    assert (done.status, "Did you mean max?" in done.err, "Starting" in done.err) == (
        2,
        True,
        False,
    )


class Derives(PPO):
    def __init__(self, setup, how: str, beta: Positive = 1.0):
        super().__init__(setup, **build("algo=ppo").plan.parts.algo.keys)
        self.beta = beta
        self.derived = {
            "log": lambda: math.log(beta),
            "float": lambda: [float(beta)],
            "closure": lambda: lambda scale=math.sqrt(beta): scale,  # noqa: B008
            "none": lambda: None,
        }[how]()


@pytest.mark.parametrize("how", ["log", "float", "closure", "none"])
def test_a_value_that_would_not_follow_its_keys_schedule_is_refused(how, cli):
    rlx.register("algo", "derives", Derives)
    keys = ["algo=derives", f"algo.how={how}", "algo.beta={start:1,end:0.1,steps:9}", "steps=1"]
    done = cli(*SMALL, *keys)
    assert (done.status, "works out derived" in done.err) == (
        (0, False) if how == "none" else (2, True)
    )
