"""QR-DQN and TQC, against worked numbers."""

import math

import pytest
import torch
from linear_networks import fill, two_steps
from torch import tensor

from rlx.algorithms import quantile_loss
from rlx.networks.heads import NoisyLinear

from helpers import ALGOS, build, paired, research, result, toy, train


def algorithm(name, *overrides):
    env = toy("Counter", continuous=name == "tqc")
    run = build(*ALGOS[name], *env, "network.hidden=[]", "algo.gamma=0.5", *overrides)
    return run.algorithm, run.experience.buffer.spec


def by_hand(quantiles, targets):
    """The mean over pairs of |tau - 1(u < 0)| * huber(u)."""
    total = 0
    for number, quantile in enumerate(quantiles):
        for error in (target - quantile for target in targets):
            huber = error**2 / 2 if abs(error) <= 1 else abs(error) - 0.5
            total += abs((number + 0.5) / len(quantiles) - (error < 0)) * huber
    return total / len(quantiles) / len(targets)


def test_the_quantile_loss():
    # At 1/4, errors 0.5 and 3 weigh 1/4. At 3/4, -1.5 weighs 1/4 and 1 weighs 3/4.
    wanted = (0.125 / 4 + 2.5 / 4 + 1 / 4 + 0.5 * 3 / 4) / 4
    assert quantile_loss(tensor([[0.0, 2.0]]), tensor([[0.5, 3.0]])).tolist() == [wanted]
    assert by_hand([0, 2], [0.5, 3]) == wanted


def test_its_least_is_at_the_quantiles():
    targets, quantiles = torch.linspace(0, 1000, 1001)[None], tensor([[125.0, 375, 625, 875]])
    (slope,) = torch.autograd.grad(quantile_loss(quantiles.requires_grad_(), targets), quantiles)
    assert slope.abs().max() < 3e-4


@pytest.mark.parametrize(("double", "following"), [(True, [1, 3]), (False, [4, 8])])
def test_qrdqn_loss(double, following):
    qrdqn, spec = algorithm("qrdqn", "algo.quantiles=2", f"algo.double={double}")
    fill(qrdqn.policy.actor.head.quantiles, [0.0, 1.0, 1.0, 3.0], [0.0] * 4)  # it prefers action 1
    fill(qrdqn.target.head.quantiles, [2.0, 4.0, 0.5, 1.5], [0.0] * 4)
    timeout = by_hand([0, 1], [1 + 0.5 * sample for sample in following])
    terminal = by_hand([2, 6], [0.5, 0.5])
    loss, _ = qrdqn.loss(two_steps(spec, [0, 1]))
    assert loss.item() == pytest.approx(2 * (timeout + terminal) / 2)


def test_dueling_quantiles():
    head = algorithm("qrdqn", "algo.quantiles=2", "algo.dueling=true")[0].policy.actor.head
    fill(head.quantiles, [10.0, 20.0, 1.0, 2.0, 3.0, 8.0], [0.0] * 6)
    found = head(tensor([[1.0]]))
    assert (found.quantiles.tolist(), found.values.tolist()) == ([[[9, 17], [11, 23]]], [[13, 17]])


def test_a_noisy_layer_has_the_papers_weights():
    layer, noise = NoisyLinear(2, 1, 0.5), tensor([4.0, -9.0, 0.25])
    fill(layer, [1.0, 2.0], [3.0])
    spread = 0.5 / math.sqrt(2)
    weights, bias = [1 + spread * 2 * 0.5, 2 - spread * 3 * 0.5], 3 + spread * 0.5
    wanted = 10 * weights[0] + 100 * weights[1] + bias
    assert layer(tensor([10.0, 100.0]), noise).item() == pytest.approx(wanted)
    assert layer(tensor([10.0, 100.0])).item() == 213


def test_noisy_layers_explore_in_training_alone():
    qrdqn, _ = algorithm("qrdqn", "algo.noisy=5.0", "algo.epsilon=0", "algo.epsilon_final=0")
    seen = torch.ones(64, 1)
    assert len(qrdqn.act(seen, 1000)[0].unique()) == 2
    assert len(qrdqn.policy.step(seen, {})[0].unique()) == 1


def test_noisy_quantiles_keep_to_a_mask():
    masked = *research("Doors"), "spec.action_mask=info.legal.now", "algo.noisy=5.0"
    assert result(train(*ALGOS["qrdqn"], *masked, "algo.epsilon=0.1", "steps=80"))["steps"] == 80


def test_tqc_drops_the_highest_of_all_critics_quantiles():
    tqc, spec = algorithm("tqc", "algo.quantiles=2", "algo.dropped=1", "algo.temperature=1e-30")
    outputs = {tqc.critic: ([0.0, 1.0], [2.0, 3.0]), tqc.target: ([2.0, 4.0], [90.0, 80.0])}
    for critics, quantiles in outputs.items():
        for critic, own in zip(critics.children(), quantiles, strict=True):
            critic.value.weight.data.zero_()
            critic.value.bias.data.copy_(tensor(own))
    loss, _ = tqc.critic_loss(two_steps(spec, [[0.0], [0.0]]), torch.zeros(2, 1))
    each = [by_hand(own, targets) for own in ([0, 1], [2, 3]) for targets in ([2, 3], [0.5, 0.5])]
    assert loss.item() == pytest.approx(sum(each) / 2)
    actor_loss, logged = tqc.actor_loss(two_steps(spec, [[0.0], [0.0]]), torch.zeros(2, 1))
    of_temperature = math.log(1e-30) * (logged["train/entropy"].item() + 1)
    assert actor_loss.item() == pytest.approx(-1.5 + of_temperature)


def test_tqc_must_keep_a_quantile():
    with pytest.raises(ValueError, match="less than algo.quantiles"):
        algorithm("tqc", "algo.quantiles=2", "algo.dropped=2")


@pytest.mark.slow
def test_qrdqn_learns_a_gambles_distribution():
    """It pays 5 a fifth of the time, and otherwise -5."""
    keys = "algo.quantiles=5", "algo.lr=0.02", "algo.lr_final=0", "algo.epsilon_final=1.0"
    run = build(*ALGOS["qrdqn"], *paired("Gamble"), *keys, "buffer.capacity=4000", "steps=4000")
    run.train()
    stay, gamble = run.algorithm.policy(torch.zeros(1, 1)).quantiles[0].tolist()
    assert stay == pytest.approx([0] * 5, abs=0.1)
    assert gamble == pytest.approx([-5, -5, -5, -5, 5], abs=0.8)
