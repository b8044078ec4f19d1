import math
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import distributions, nn

from rlx.config import registry
from rlx.continual import divergence, outputs
from rlx.continual.ewc import EWC
from rlx.continual.l2 import L2
from rlx.networks import Categorical, Gaussian, Point, Product

from helpers import ALGOS, SMALL, build, needs_compiler, result, train

TASKS = ["variants={a:{},b:{set:{gravity:3.0}}}", "tasks=sequence", "tasks.order=[a,b]", "steps=96"]


class Linear(nn.Module):
    """A policy whose distribution is `head` of w * x."""

    def __init__(self, weights, head):
        super().__init__()
        self.actor, self.head = nn.ParameterList([torch.tensor(weights)]), head

    def forward(self, observation):
        return self.head(observation * self.actor[0])


def setup_of(policy, observations=()):
    steps = SimpleNamespace(observation=torch.tensor(observations).reshape(-1, 1))
    algorithm, rng = SimpleNamespace(policy=policy, trained_policy=policy), np.random.default_rng(0)
    return SimpleNamespace(algorithm=algorithm, rng=rng, sample=lambda _: steps)


def softmax(logits):
    return Categorical(logits[:, None].log_softmax(-1))


def test_fisher_values_of_a_softmax_against_worked_numbers():
    # For either logit's weight it is x^2 p (1 - p), where p is 1/4 at x = 1 and 1/10 at x = 2.
    policy = Linear([0.0, math.log(3)], softmax)
    method = EWC(setup_of(policy, [1.0, 2.0]), weight=10, samples=2)
    method.end_task()
    fisher = (1 * 0.25 * 0.75 + 4 * 0.1 * 0.9) / 2
    assert method.fisher.tolist() == pytest.approx([fisher, fisher])
    policy.actor[0].data += torch.tensor([0.5, -1.0])
    assert method.penalty().item() == pytest.approx(10 / 2 * fisher * (0.25 + 1))


def test_fisher_values_of_a_gaussian_add_up_over_tasks():
    # x^2 / sigma^2 for the mean's weight, and 2 x^2 for that of log sigma, which is log 2 here.
    policy = Linear([5.0, math.log(2) / 3], lambda y: Gaussian(y[:, :1], y[:, 1:]))
    method = EWC(setup_of(policy, [3.0]), weight=1, samples=1)
    for tasks in (1, 2):
        method.end_task()
        assert method.fisher.tolist() == pytest.approx([tasks * 9 / 4, tasks * 18])


def test_l2_against_worked_numbers():
    policy = Linear([1.0, 2.0], softmax)
    method = L2(setup_of(policy), weight=3)
    policy.actor[0].data += 7
    method.end_task()
    policy.actor[0].data += torch.tensor([1.0, -2.0])
    assert method.penalty().item() == 3 / 2 * 5


def test_divergences_agree_with_torchs():
    generator = torch.Generator().manual_seed(0)
    old, new = torch.randn(2, 3, 5, 4, generator=generator)

    def ours(x):
        return Product([softmax(x[0]), Gaussian(x[1], x[2]), Point(x[0])], None)

    def theirs(x):
        gaussians = [distributions.Normal(x[1], x[2].exp()), distributions.Normal(x[0], 1)]
        return [distributions.Categorical(logits=x[0, :, None]), *gaussians]

    wanted = sum(kl.sum(1) for kl in map(distributions.kl_divergence, theirs(old), theirs(new)))
    torch.testing.assert_close(divergence(outputs(ours(old)), ours(new)), wanted)


def test_shrink_and_perturb_changes_critics_and_targets_too():
    run = build(
        *ALGOS["sac"],
        "env.id=Pendulum-v1",
        "variants={a:{},b:{}}",
        *TASKS[1:],
        "steps=10",
        "continual=shrink_perturb",
        "continual.shrink=0.5",
        "continual.perturb=0",
    )
    before = run.algorithm.critic.first.value.weight.clone()
    run.train()
    for critic in (run.algorithm.critic, run.algorithm.target):
        assert critic.first.value.weight.equal(before / 2)


@pytest.mark.parametrize(
    "method", ["l2", "ewc continual.samples=8 continual.weight=1e4", "cloning"]
)
def test_a_penalty_leaves_the_first_task_alone_and_holds_the_policy_in_the_second(method):
    def drift(*more):
        run, seen = build(*ALGOS["ppo"], *TASKS, "algo.lr=0.01", "algo.epochs=8", *more), {}
        cross = run.plan.boundaries.cross

        def noting(step, scores):
            seen["observations"] = step and run.experience.rollout().observation.flatten(0, 1)
            seen["outputs"] = step and outputs(run.algorithm.policy(seen["observations"])).detach()
            cross(step, scores)

        run.plan.boundaries.cross = noting
        run.train()
        now = run.algorithm.policy(seen["observations"])
        return seen["outputs"], divergence(seen["outputs"], now).mean()

    (first, free), (same, held) = drift(), drift(*f"continual={method}".split())
    assert first.equal(same)
    assert held < free / 2


def test_rlx_new_copies_a_method(cli, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {group: {} for group in registry.SHIPPED})
    assert cli("new", "continual", "my_cloning", "--from", "cloning").status == 0
    own, shipped = (
        train(*ALGOS["ppo"], *TASKS, f"continual={m}") for m in ("my_cloning", "cloning")
    )
    assert result(own) == result(shipped)
    assert Path(own, "code/my_cloning.py").exists()
    assert (
        "loss/continual" in cli("check", *SMALL, *ALGOS["ppo"], *TASKS, "continual=my_cloning").out
    )


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize("method", ["ewc continual.samples=4", "cloning tasks.label=true"])
def test_compiled_agrees_with_eager(method, capsys):
    overrides = [*ALGOS["ppo"], *TASKS, *f"continual={method}".split(), "batch.size=8"]
    runs = [build(*overrides, f"device.compile={on}") for on in ("true", "false")]
    for run in runs:
        run.train()
    assert "eagerly" not in capsys.readouterr().err
    torch.testing.assert_close(*(list(run.algorithm.parameters()) for run in runs))
