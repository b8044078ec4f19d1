"""A compiled rollout must hold what an eager one does, and be checked and resumed as it is."""

import shutil

import pytest
import torch

from rlx.errors import RunError

from helpers import ALGOS, assert_same_run, build, metrics, needs_compiler, result, train

pytestmark = [pytest.mark.slow, needs_compiler]
CLIMB = ["env.id=torch_envs:Climb-v0", "env.num_envs=4", "eval.episodes=0"]
PPO = [*ALGOS["ppo"], *CLIMB, "algo.rollout_steps=8"]
COMPILED = "device.compile=quick"


def first_rollout(*keys):
    run = build(*PPO, *keys)
    with run.experience.opened():
        for step in range(0, 32, 4):
            run.experience.advance(step, None)
        run.experience.end_rollout(Episodes())
    return run.experience.rollout(), run.plan.tricks.used


class Episodes:
    def add(self, means, count):
        assert count


@pytest.mark.parametrize(
    "keys", [[], ["env.kwargs.continuous=true", "network=gru", "network.memory=4"]], ids=len
)
def test_it_holds_the_steps_of_an_eager_rollout(keys):
    steps, tricks = first_rollout(*keys, COMPILED)
    assert "compiled_rollout" in tricks
    reached = steps.observation[..., 0] + 1 + steps.action
    torch.testing.assert_close(steps.next_observation[..., 0], reached)
    torch.testing.assert_close(steps.reward, reached)
    assert torch.equal(steps.terminated, reached >= 5)
    ended = (steps.terminated | steps.truncated)[:-1]
    assert ended.any()
    assert (steps.observation[1:][ended] < 1).all()
    assert torch.equal(steps.observation[1:][~ended], steps.next_observation[:-1][~ended])
    eager, _ = first_rollout(*keys, "device.compile=false")
    torch.testing.assert_close(steps.to_tensordict().to_dict(), eager.to_tensordict().to_dict())


def test_saving_and_evaluating_change_nothing_and_it_resumes_within_a_rollout(cli):
    setting = [*PPO, "env.id=rlx/CartPole-v0", "normalization=running", COMPILED, "steps=128"]
    busy = train(
        *setting, "checkpoint.every=44", "checkpoint.keep=9", "eval.episodes=1", "eval.every=20"
    )
    assert result(busy)["fastpath"] == ["compiled_rollout", "quick_compile"]
    assert result(busy)["fingerprint"] == result(train(*setting))["fingerprint"]
    shutil.copytree(busy, "resumed")
    assert cli("resume", "resumed", "--checkpoint", 44).status == 0
    assert result("resumed")["exact"]
    assert_same_run("resumed", busy)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("nan", "reward.*nan"), ("no final", "no 'final_obs'"), ("shape", r"shape \(4,\)")],
)
def test_bad_data_is_refused(fault, message):
    with pytest.raises(RunError, match=f"the env gave bad data.*{message}"):
        train(*PPO, f"env.kwargs.fault='{fault}'", COMPILED, "steps=32")


def test_an_env_that_cannot_be_compiled_gives_the_eager_rollout(capsys):
    steps, tricks = first_rollout("env.kwargs.fault='reads a value'", COMPILED)
    said = capsys.readouterr().err
    assert said.count("compiled_rollout does not work") == 1
    assert "(see run.log). `step_with` or the algorithm's `act` may read a tensor's value" in said
    assert "compiled_rollout" not in tricks
    assert steps == first_rollout("device.compile=false")[0]


def test_a_step_of_ones_own_is_never_skipped(capsys):
    steps, _ = first_rollout("env.id=torch_envs:DoubledClimb-v0", COMPILED)
    assert "rollout runs eagerly" in capsys.readouterr().err
    assert torch.equal(steps.reward, 2 * steps.next_observation[..., 0])


def test_an_algorithm_that_draws_for_itself_acts_eagerly(capsys):
    folder = train(*ALGOS["pqn"], *CLIMB, "algo.rollout_steps=8", COMPILED, "steps=64")
    assert capsys.readouterr().err.count("compiled_rollout does not work") == 1
    assert result(folder)["exact"]
    assert any("train/return" in row for row in metrics(folder))


def test_a_run_that_loses_its_compiled_rollout_is_not_exact():
    with torch._dynamo.config.patch(recompile_limit=1):
        folder = train(*PPO, "env.kwargs.fault='counts in Python'", COMPILED, "steps=16")
    assert not result(folder)["exact"]
