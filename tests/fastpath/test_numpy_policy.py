"""Acting in NumPy must give what the policy gives in torch."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from rlx.networks import ActionMap
from rlx.spec import from_space

from helpers import ALGOS, SMALL_CNN, build, toy
from toy_envs import ACTIONS

SUPPORTED = sorted(ACTIONS.keys() - {"dict"})


def trained(algo, *overrides, action="discrete"):
    """With weights far from their start, and statistics to normalise by."""
    keys = [*ALGOS[algo], *toy("Spaces", action=action), "env.num_envs=2", "steps=48", *overrides]
    (run := build(*keys)).train()
    with torch.no_grad():
        for weight in run.algorithm.policy.parameters():
            weight.normal_(generator=torch.Generator().manual_seed(0))
    return run.algorithm


@torch.no_grad()
def assert_draws_as_its_policy(algorithm):
    observation = 9 * torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
    distribution = algorithm.policy(observation)
    action = distribution.sample(copy.deepcopy(algorithm.rng))
    expected = action, distribution.log_prob(action)
    torch.testing.assert_close(algorithm.draw(observation), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("algo", "action", "key"),
    [
        *(("ppo", action, "normalization=running") for action in SUPPORTED),
        ("ppo", "box", "network.activation=relu"),
        ("dqn", "discrete", "algo.dueling=true"),
        ("dqn", "discrete", "algo.dueling=false"),
    ],
)
def test_a_small_policy_acts_in_numpy_as_it_would_in_torch(algo, action, key):
    algorithm = trained(algo, key, action=action)
    assert_draws_as_its_policy(algorithm)
    assert algorithm._in_numpy is not None


@pytest.mark.parametrize(("envs", "in_numpy"), [(200, True), (257, False)])
def test_many_envs_act_in_numpy_in_several_products(envs, in_numpy):
    keys = [*toy("Spaces", action="discrete"), f"env.num_envs={envs}", "network.hidden=[64,64]"]
    algorithm = build(*ALGOS["ppo"], *keys).algorithm
    nn.init.normal_(algorithm.policy.actor.head.logits.weight, generator=torch.Generator())
    assert_draws_as_its_policy(algorithm)
    assert (algorithm._in_numpy is not None) == in_numpy


@pytest.mark.parametrize(("normalization", "kept"), [("none", True), ("running", False)])
def test_values_kept_from_acting_are_those_that_the_update_would_compute(normalization, kept):
    keys = [*toy("Spaces", observation="channels_first"), *SMALL_CNN, "algo.share_encoder=true"]
    run = build(*ALGOS["ppo"], *keys, f"normalization={normalization}", "steps=48")
    ppo, samples, seen = run.algorithm, run.algorithm.samples, []

    def compared(rollout):
        seen.append("value" in rollout.extras)
        given = samples(rollout)
        rollout.extras.pop("value", None)
        torch.testing.assert_close(given, samples(rollout))
        return given

    ppo.samples = compared
    run.train()
    assert seen == [kept, kept]


class Negated(nn.Linear):
    def forward(self, features):
        return -super().forward(features)


@pytest.mark.parametrize(
    "change",
    [
        lambda head: setattr(head, "mean", nn.Linear(16, 2)),
        lambda head: setattr(head, "mean", Negated(16, 2)),
        lambda head: setattr(head, "squash", True),
        lambda head: setattr(head.mean, "forward", lambda features: features[:, :2]),
        lambda head: head.mean.register_forward_hook(lambda _, __, output: -output),
    ],
)
def test_whatever_an_update_does_to_the_policy_reaches_the_next_action(change):
    run = build(*ALGOS["ppo"], *toy("Spaces", action="box"), "steps=24", "env.num_envs=1")

    def update(data, step):
        change(run.algorithm.policy.actor.head)
        return {}

    run.algorithm.update = update
    run.train()
    assert_draws_as_its_policy(run.algorithm)


@pytest.mark.parametrize("name", SUPPORTED)
def test_actions_are_decoded_alike_in_numpy(name):
    actions = ActionMap.of(from_space(ACTIONS[name]))
    chosen = actions.uniform(np.random.default_rng(0), 50)
    chosen = 2 * chosen if chosen.is_floating_point() else chosen  # some lie out of bounds
    torch.testing.assert_close(
        torch.from_numpy(actions.for_env(chosen.numpy())), actions.decode(chosen)
    )


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
@torch.no_grad()
def test_a_masked_policy_acts_in_numpy_as_it_would_in_torch(algo):
    run = build(*ALGOS[algo], "env.id=Taxi-v4", "spec.action_mask=info.action_mask")
    generator, algorithm = torch.Generator().manual_seed(0), run.algorithm
    for weight in algorithm.policy.parameters():
        weight.normal_(generator=generator)
    torch.manual_seed(0)
    observation = algorithm.observation.rand([200])
    distribution = algorithm.policy(observation)
    action = distribution.sample(copy.deepcopy(algorithm.rng))
    expected = action, distribution.log_prob(action)
    torch.testing.assert_close(algorithm.draw(observation), expected, rtol=1e-4, atol=1e-4)
    assert algorithm._in_numpy is not None
