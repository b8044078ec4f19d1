"""The offline algorithms' losses against worked numbers."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from linear_networks import fill, linear_critic, two_steps
from torch import tensor

import rlx
from rlx.algorithms.iql import expectile_loss

from helpers import build, episode, offline, write_minari
from toy_envs import Counter

LN2 = math.log(2)


def offline_algorithm(name, *overrides, continuous):
    actions = np.zeros((1, 1), np.float32) if continuous else np.zeros(1, int)
    dataset = write_minari(
        [episode(np.zeros((2, 1), np.float32), actions)], env=Counter(continuous=continuous)
    )
    tiny = ["network.hidden=[]", "network.image_features=1", "normalization=none", "algo.gamma=0.5"]
    run = build(*offline(dataset), f"algo={name}", *tiny, *overrides)
    return run.algorithm, run.experience.buffer.spec


@pytest.mark.parametrize("continuous", [False, True])
def test_iql_losses(continuous):
    iql, spec = offline_algorithm("iql", "algo.beta=2", "algo.max_weight=5", continuous=continuous)
    fill(iql.value.value, [1.0], [1.0])  # V = s + 1
    # For the two steps, the critics give (2, 1) and (3, 2), and the targets (3, 2) and (4, 3).
    for critics, biases in [(iql.critic, (0.0, 1.0)), (iql.target, (1.0, 2.0))]:
        for index, bias in enumerate(biases):
            if continuous:
                linear_critic([critics.first, critics.second][index], 1.0, 2.0, bias)
            else:
                fill(critics.twins[index].head.values, [1.0, 1.0], [bias + 1, bias - 1])
    batch = two_steps(spec, [[0.5], [-0.5]] if continuous else [0, 1])

    loss, logged = iql.critic_loss(batch)
    assert logged["advantage"].tolist() == [3 - 2, 2 - 3]
    target = np.array([1 + 0.5 * 3, 0.5])
    q_loss = np.mean(([2, 1] - target) ** 2) + np.mean(([3, 2] - target) ** 2)
    assert loss.item() == pytest.approx((0.7 + 0.3) / 2 + q_loss)
    assert expectile_loss(tensor([2.0, -1.0]), 0.7).item() == pytest.approx((0.7 * 4 + 0.3) / 2)

    if continuous:
        fill(iql.policy.actor.head.mean, [0.0], [LN2])  # 0.6, with a spread of 1
        log_probs = -(np.array([0.1, 1.1]) ** 2) / 2 - math.log(math.tau) / 2
    else:
        fill(iql.policy.actor.head.logits, [0.0, 0.0], [0.0, math.log(3)])
        log_probs = np.log([0.25, 0.75])
    actor = -np.mean([5, math.exp(-2)] * log_probs)
    assert iql.actor_loss(batch, logged["advantage"].detach())[0].item() == pytest.approx(actor)


def test_td3_bc_losses():
    td3, spec = offline_algorithm("td3_bc", continuous=True)
    fill(td3.policy.actor.head.mean, [0.0], [-LN2])
    fill(td3.target_actor.head.mean, [0.0], [LN2])
    for critics, biases in [(td3.critic, (0.0, 1.0)), (td3.target_critic, (3.0, 2.0))]:
        linear_critic(critics.first, 1.0, 2.0, biases[0])
        linear_critic(critics.second, 1.0, 2.0, biases[1])
    batch = two_steps(spec, [[0.5], [-0.5]])
    target = np.array([1 + 0.5 * (2 + 2 * 0.8 + 2), 0.5])
    critic = np.mean(([2, 1] - target) ** 2) + np.mean(([3, 2] - target) ** 2)
    assert td3.critic_loss(batch, torch.ones(2, 1))[0].item() == pytest.approx(critic, rel=1e-4)
    # At the policy's action of -0.6, Q is -0.2 and 0.8.
    actor = (1.1**2 + 0.1**2) / 2 - 2.5 * 0.3 / 0.5
    assert td3.actor_loss(batch)[0].item() == pytest.approx(actor, rel=1e-4)


def test_discrete_cql_loss():
    cql, spec = offline_algorithm("cql", "algo.alpha=2", continuous=False)
    fill(cql.policy.actor.head.values, [1.0, 2.0], [0.0, 0.0])
    fill(cql.target.head.values, [3.0, 0.5], [0.0, 0.0])
    gap = (math.log(math.e + math.e**2) - 1 + math.log(math.e**2 + math.e**4) - 4) / 2
    expected = (0.5**2 / 2 + 3) / 2 + 2 * gap
    assert cql.discrete_loss(two_steps(spec, [0, 1]))[0].item() == pytest.approx(expected)


def test_discrete_cql_copies_to_its_target_and_leaves_it_alone_in_between():
    cql, spec = offline_algorithm("cql", "algo.target_every=3", "steps=7", continuous=False)
    data = SimpleNamespace(sample=lambda: two_steps(spec, [0, 1]))
    copied = cql.target.head.values.bias.clone()
    for step in range(1, 8):
        cql.update(data, step)
        if step in (3, 6):
            copied = cql.policy.actor.head.values.bias.clone()
        assert cql.target.head.values.bias.equal(copied)


def test_continuous_cql_losses():
    cql, spec = offline_algorithm("cql", "algo.alpha=2", continuous=True)
    fill(cql.policy.actor.head.mean, [0.0], [0.0])
    fill(cql.policy.actor.head.spread, [0.0], [math.log(LN2)])
    for critics, biases in [(cql.critic, (0.0, 1.0)), (cql.target, (3.0, 2.0))]:
        linear_critic(critics.first, 1.0, 2.0, biases[0])
        linear_critic(critics.second, 1.0, 2.0, biases[1])
    batch = two_steps(spec, [[0.5], [-0.5]])
    noise = tensor([1.0, -1.0]).view(2, 1, 1, 1).expand(2, 1, 2, 1)  # proposes 0.6 and -0.6
    loss, _ = cql.continuous_loss(batch, noise, torch.zeros(1, 2, 1))

    density = math.exp(-0.5) / (LN2 * math.sqrt(math.tau)) / 0.64
    # State and bias cancel in the gap, and so do the dataset's actions of 0.5 and -0.5.
    gap = math.log((math.exp(1.2) / density + math.exp(-1.2) / density + 1 / 0.5) / 3)
    target = np.array([1 + 0.5 * (2 + 0 + 2), 0.5])
    bellman = np.mean(([2, 1] - target) ** 2) + np.mean(([3, 2] - target) ** 2)
    assert loss.item() == pytest.approx(bellman + 2 * 2 * gap, rel=1e-4)
    actor, _ = cql.actor_loss(batch, torch.ones(2, 1))
    assert actor.item() == pytest.approx(math.log(density) - (1.5 + 1.2), rel=1e-4)


def test_rebrac():
    name = rlx.import_arrays(
        "rebrac-v0",
        observation=[1.0, 2, 3],
        action=[0.0, 0.5],
        reward=[1.0, 0.5],
        truncated=[False, True],
    )
    keys = [
        "algo.gamma=0.5",
        "algo.actor_beta=3",
        "algo.critic_beta=2",
        "algo.critic_layer_norm=false",
    ]
    run = build(*offline(name), "algo=rebrac", "network.hidden=[1]", *keys)
    rebrac, batch = run.algorithm, run.experience.buffer.read(np.arange(2))
    for actor in (rebrac.policy.actor, rebrac.target_actor):
        fill(actor.head.mean, [0.0], [0.0])
    for critics in (rebrac.critic, rebrac.target_critic):
        linear_critic(critics.first, 1, 0, 1)
        linear_critic(critics.second, 1, 0, 0)
    # The actions are -1 and 1 to the policy, whose own is 0. Only the first step has a next one.
    targets = 1 + 0.5 * (2 - 2 * 1**2), 0.5 + 0.5 * 3
    errors = [
        (s + bias - target) ** 2
        for bias in (1, 0)
        for s, target in zip((1, 2), targets, strict=True)
    ]
    assert rebrac.critic_loss(batch, torch.zeros(2, 1))[0].item() == pytest.approx(sum(errors) / 2)
    assert rebrac.actor_loss(batch)[0].item() == pytest.approx(3 * 1 - 1.5 / 1.5)
