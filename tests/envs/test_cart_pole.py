"""CartPole in torch must be Gymnasium's."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from rlx.envs.native.cart_pole import CartPole


def test_a_push_from_rest():
    env = CartPole(2)
    env.reset(seed=0)
    env.state = torch.zeros(2, 4)
    seen, reward, *_ = env.step(torch.tensor([1, 0]))
    # The pole turns by -(10 / 1.1) / (0.5 (4/3 - 1/11)) = -600/41, and the cart gains 400/41.
    right = [0, 0.02 * 400 / 41, 0, -0.02 * 600 / 41]
    np.testing.assert_allclose(seen, [right, np.negative(right)], rtol=1e-6)
    assert reward.tolist() == [1, 1]


@pytest.mark.parametrize("constants", [{}, {"gravity": 3.0, "force_mag": 4.0, "tau": 0.03}])
def test_each_step_is_gymnasiums(constants):
    ours, theirs = (
        CartPole(1, max_episode_steps=300),
        gym.make("CartPole-v1", max_episode_steps=300),
    )
    assert ours.single_observation_space == theirs.observation_space
    assert ours.single_action_space == theirs.action_space
    vars(ours).update(constants)
    vars(theirs.unwrapped).update(constants)
    rng, ends, seen = np.random.default_rng(0), set(), ours.reset(seed=0)[0]
    for lean in (None, 0.0, 0.15, -0.15, None):  # it falls, balances, or drives off the track
        assert 0 < seen.abs().max() <= 0.05
        theirs.reset(seed=0)
        over = False
        while not over:
            theirs.unwrapped.state = state = seen[0].double().numpy()
            action = rng.integers(2) if lean is None else int(state[2] + state[3] / 4 > lean)
            seen, *outcome, info = ours.step(torch.tensor([action]))
            wanted, *wanted_outcome, _ = theirs.step(action)
            np.testing.assert_allclose(info["final_obs"][0], wanted, atol=1e-6)
            assert [each.item() for each in outcome] == wanted_outcome
            over = any(wanted_outcome[1:])
        ends.add("time" if not outcome[1] else "track" if abs(wanted[0]) > 2.4 else "pole")
    assert ends == {"time", "track", "pole"}
