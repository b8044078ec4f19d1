"""The shipped add-ons, against worked numbers."""

import math
import shutil

import numpy as np
import pytest
import torch

from rlx.batch import TimeStepBatch

from helpers import (
    ALGOS,
    SMALL_CNN,
    assert_same_run,
    build,
    offline,
    paired,
    record,
    research,
    result,
    toy,
    train,
    wrapper,
)

PPO, DQN = ALGOS["ppo"], ALGOS["dqn"]


def made(name, *overrides):
    run = build(*PPO, *toy("Counter"), f"addons=[{name}]", *overrides)
    return run.plan.trainees[0].addons.by_name[name], run.plan.task.inner_spec


def rollout(spec, seen, ends=(), info=None, first=(0,)):
    """Of one env, which goes through the observations `seen`."""
    values = torch.tensor(seen, dtype=torch.float32).view(-1, 1, 1)
    steps = len(seen) - 1
    ended = torch.tensor([[n in ends] for n in range(steps)])
    kinds = [[2 if n in ends else 0 if n in first else 1] for n in range(steps)]
    return TimeStepBatch(
        spec,
        values[:-1],
        torch.zeros(steps, 1, dtype=torch.int64),
        torch.zeros(steps, 1),
        values[1:],
        ended,
        torch.zeros_like(ended),
        torch.tensor(kinds, dtype=torch.int8),
        info and {name: torch.tensor(x, dtype=torch.float32)[:, None] for name, x in info.items()},
    )


class Given:
    def __init__(self, steps):
        self.steps = steps

    def rollout(self):
        return self.steps

    def sample(self):
        return self.steps[:, 0]


@pytest.mark.parametrize(
    ("power", "wanted"),
    [("null", [1, 0, 0, 1, 0]), (0.5, [1, 2**-0.5, 2**-0.5, 1, 3**-0.5])],
)
def test_episodic_counts_last_across_rollouts_and_end_with_the_episode(power, wanted):
    addon, spec = made("episodic", f"addons.episodic.power={power}", "addons.episodic.weight=1")
    parts = rollout(spec, [0, 1, 0]), rollout(spec, [0, 1.04, 2, 1], ends=[2], first=[])
    paid = torch.cat([addon.batch(part).reward[:, 0] for part in parts])
    assert paid.tolist() == pytest.approx(wanted)
    assert addon.batch(rollout(spec, [0, 1, 2])).reward[:, 0].tolist() == [1, 1]


def test_rnd_pays_less_where_it_has_been():
    addon, spec = made("rnd", "addons.rnd.lr=0.01")
    target = [weight.clone() for weight in addon.target.parameters()]
    for _ in range(150):
        addon.update(Given(rollout(spec, [0, 1, 2, 3])), 0)
    with torch.no_grad():
        bonus = addon.batch(rollout(spec, [0, 1, 2, 3, 9])).reward[:, 0]
        errors = addon.errors(rollout(spec, [0, 1, 2, 3, 9]).next_observation)[3, 0]
    assert bonus[3] > 20 * bonus[:3].max()
    assert bonus[3] == pytest.approx(errors * addon.statistics.returns.scale)
    assert addon.statistics(torch.tensor([[1.0], [900.0]])).tolist() == [[0], [5]]
    assert all(map(torch.equal, target, addon.target.parameters()))


@pytest.mark.parametrize(("summary", "limit"), [("sum", 4), ("mean", 4 / 3)])
def test_the_multiplier_follows_whole_episodes(summary, limit):
    keys = f"cost:success,limit:{limit},summary:{summary},lr:0.5,gain:2.0"
    addon, spec = made("constraint", f"addons={{constraint:{{{keys}}}}}")

    def after(costs, **ends):
        addon.update(
            Given(rollout(spec, [0] * (len(costs) + 1), info={"success": costs}, **ends)), 0
        )
        return addon.multiplier

    assert after([1, 2]) == 0
    assert after([3, 99], ends=[0], first=[1]) == pytest.approx(
        0.5 * 0.5 + 2 * 0.5
    )  # 6 is 50% over
    reward = addon.batch(rollout(spec, [0, 0], info={"success": [9]})).reward
    assert reward.item() == pytest.approx(-1.25 * 9 / 2.25)
    assert after([0, 0, 1], ends=[2]) == 0  # the episode that had 99 was cut off


@pytest.mark.slow
@pytest.mark.parametrize("limit", [0.25, 2.0])
def test_a_constraint_finds_the_known_best_policy(limit):
    """Action 1 pays and costs, so the best policy takes it as often as the limit allows."""
    setting = *PPO, *paired("Lever"), "algo.rollout_steps=200", "batch.size=100", "algo.lr=3e-3"
    constraint = f"addons={{constraint:{{cost:pulled,summary:mean,limit:{limit},gain:2.0}}}}"
    scoring = "eval.stochastic=true", "eval.episodes=100", "eval.info_keys=[pulled:mean]"
    run = train(*setting, constraint, *scoring, "algo.gamma=0", "algo.lr_final=0", "steps=20000")
    assert result(run)["eval"]["info"]["pulled"] == pytest.approx(min(limit, 1), abs=0.05)


def test_gail_against_worked_numbers():
    dataset = offline(record("toy_envs:Counter-v0", 2, 3))[1:]
    addon, spec = made("gail", *dataset)
    addon.discriminator.value.weight.data.zero_()
    addon.discriminator.value.bias.data.fill_(math.log(3))  # the dataset's, with a chance of 3/4
    steps = rollout(spec, [0, 1, 2])
    loss, logged = addon.discriminator_loss(steps[:, 0], steps[:, 0], 0)
    assert loss.item() == pytest.approx(-math.log(3 / 4) - math.log(1 / 4))
    assert logged == {"train/gail_accuracy": 0.5}
    with torch.no_grad():
        assert np.allclose(addon.batch(steps).reward, -math.log(1 / 4))


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_gail_never_sees_the_envs_reward(algo):
    dataset = offline(record("CartPole-v1", 2, 9))[1:]
    setting = *ALGOS[algo], *dataset, "addons=[gail]", "normalization=running", "steps=48"
    setting += ("batch=nstep",) * (algo == "dqn")
    runs = [train(*setting, wrapper("research_envs.Scaled", by=x)) for x in (1, -50)]
    assert result(runs[0])["fingerprint"] == result(runs[1])["fingerprint"]


@pytest.mark.slow
def test_gail_imitates_against_the_envs_reward():
    dataset = offline(record("paired_envs:Lever-v0", 2, 20, act=lambda _: 0))[1:]
    setting = *PPO, *paired("Lever"), "algo.lr=0.01", "algo.gamma=0", "steps=960"
    assert result(train(*setting, *dataset, "addons=[gail]"))["eval"]["return_mean"] == -20
    assert result(train(*setting))["eval"]["return_mean"] == 20


SETTINGS = {
    "nested, stacked": [
        *PPO,
        *toy("Spaces", observation="nested"),
        "wrapper.stack=2",
        "env.num_envs=2",
        "addons=[rnd,episodic]",
    ],
    "images, memory": [
        *PPO,
        *toy("Spaces", observation="image_and_vector"),
        *SMALL_CNN,
        "network=gru",
        "addons=[rnd,episodic]",
    ],
    "in torch": [*PPO, "env.id=rlx/PointMass-v0", "addons=[rnd,episodic]"],
    "hindsight": [
        *DQN,
        *research("Reach", discrete=True),
        "batch=hindsight",
        "normalization=running",
        "addons=[rnd]",
    ],
    "a cost, n steps": [
        *DQN,
        *paired("Lever", length=7),
        "batch=nstep",
        "env.num_envs=2",
        "addons={constraint:{cost:wave,limit:1}}",
    ],
    "demonstrations": [
        *PPO,
        "dataset=demo",
        "dataset.id=rlx/cartpole/scripted-v0",
        "addons=[gail]",
    ],
}


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.slow
def test_they_resume_exactly(name, cli):
    run = train(*SETTINGS[name], "steps=96", "checkpoint.every=62")
    plain = [key for key in SETTINGS[name] if not key.startswith(("addons", "dataset"))]
    assert result(run)["fingerprint"] != result(train(*plain, "steps=96"))["fingerprint"]
    shutil.copytree(run, "resumed")
    assert cli("resume", "resumed", "--checkpoint", 62).status == 0
    assert_same_run("resumed", run)
