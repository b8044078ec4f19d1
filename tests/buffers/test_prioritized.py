import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlx.algorithms import td_loss
from rlx.samplers.prioritized import SumTree

from helpers import ALGOS, build, metrics, toy

KEYS = ["batch=prioritized", "batch.beta_steps=null", "batch.alpha=0.5", "batch.beta=0.5"]


@given(st.integers(1, 3000), st.integers(0, 99))
def test_the_tree_finds_what_a_running_sum_does(size, seed):
    rng, tree = np.random.default_rng(seed), SumTree(size)
    values = rng.random(size) * (rng.random(size) < 0.3)
    values[rng.integers(size)] = 1
    tree.set(np.arange(size), 9.0)
    tree.set(order := rng.permutation(size), values[order])
    shares = rng.random(50)
    assert np.array_equal(
        tree.find(shares), np.searchsorted(values.cumsum(), shares * values.sum())
    )
    assert (values[tree.find(np.array([0.0, 1.0]))] > 0).all()


def test_steps_are_drawn_and_weighted_by_their_errors():
    keys = *ALGOS["dqn"], *toy("Counter", length=99), "buffer.capacity=3", "steps=7"
    run = build(*keys, *KEYS, "batch.size=600")
    run.train()
    data = run.experience
    batch = data.sample()
    assert (batch.observation[:, 0].long().bincount()[4:] == 200).all()
    data.sampler.feedback(batch, (batch.observation[:, 0] - 3).square())  # 1, 4 and 9
    batch = data.sample()
    counts = batch.observation[:, 0].long().bincount()[4:]
    assert counts.tolist() == pytest.approx([100, 200, 300], abs=1)
    assert torch.allclose(batch.extras["weight"], (batch.observation[:, 0] - 3) ** -0.5)

    with data.opened():  # a new step takes the oldest one's place, with the highest priority
        data.advance(7, None)
    counts = data.sample().observation[:, 0].long().bincount()
    assert counts[[0, 5, 6]].tolist() == pytest.approx([225, 150, 225], abs=1)


def test_the_loss_is_weighted_and_gives_the_mean_error_of_the_critics():
    run = build(*ALGOS["dqn"], *KEYS, "steps=4", "batch.size=2")
    run.train()
    batch, errors = run.experience.sample(), torch.tensor([[1.0, -2], [3, 4]])
    batch.extras["weight"] = torch.tensor([1, 0.5])
    loss, given_back = td_loss(batch, errors.square(), errors)
    assert loss == (1 + 2) / 2 + (9 + 8) / 2
    assert [each.tolist() for each in given_back.values()] == [[2, 3]]


@pytest.mark.parametrize("algo", ["dqn", "sac", "td3", "crossq"])
def test_each_off_policy_algorithm_gives_its_errors_back(algo):
    keys = *ALGOS[algo], *toy("Walk", continuous=algo != "dqn"), "steps=80", "batch.n=2"
    run = build(*keys, *KEYS)
    run.train()
    assert len(set(run.experience.sampler.state_dict()["held"])) > 30
    assert "train/q" in metrics(run.folder)[0]
