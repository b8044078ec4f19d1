"""ONNX Runtime must give the actions of `rlx.load_policy`."""

import numpy as np
import onnxruntime
import pytest

import rlx
from rlx.envs.gym_values import pick
from rlx.spec import from_space

from helpers import ALGOS, SMALL_CNN, offline, record, toy, train

# Three are quick. The rest, each a few seconds of tracing, are in the slower tier.
ONLINE = [
    ("ppo", "nested", "uneven", "normalization=running"),
    ("sac", "float64", "float64", "normalization=running"),
    ("dqn", "image_and_vector", "discrete", "wrapper.stack=2"),
    ("td3", "odd_keys", "box", "normalization=none"),
    ("ppo", "tuple", "unbounded", "normalization=running"),
    ("ppo", "grid", "bits", "normalization=none"),
    ("ppo", "scalar", "scalar", "normalization=running"),
]


def exported(run, cli):
    done = cli("export", run, "--out", "new folder/policy.onnx")
    assert (done.status, done.err) == (0, "")
    return onnxruntime.InferenceSession("new folder/policy.onnx")


def assert_same_actions(run, session):
    policy, space = rlx.load_policy(run), rlx.load_env(run).observation_space
    space.seed(0)
    leaves = {".".join(("observation", *path)): path for path, _ in from_space(space).leaves()}
    for rows in (1, 7):
        seen = [space.sample() for _ in range(rows)]
        given = {name: np.array([pick(one, path) for one in seen]) for name, path in leaves.items()}
        actions, expected = session.run(None, given)[0], np.array([policy(one) for one in seen])
        assert (actions.dtype, actions.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(actions.astype(float), expected.astype(float), atol=1e-5)


@pytest.mark.parametrize(
    ("algo", "observation", "action", "more"),
    [*ONLINE[:3], *(pytest.param(*case, marks=pytest.mark.slow) for case in ONLINE[3:])],
)
@pytest.mark.slow
def test_online_policies(algo, observation, action, more, cli):
    env = toy("Spaces", observation=observation, action=action)
    run = train(*ALGOS[algo], *SMALL_CNN, *env, more, "steps=48", "algo.lr=0.03")
    assert_same_actions(run, exported(run, cli))


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["bc", "iql", "td3_bc", "cql"])
def test_offline_policies(algo, cli):
    data = offline(record("Pendulum-v1", 2, 20))
    run = train(*data, f"algo={algo}", "normalization=dataset", "steps=5", "algo.lr=0.03")
    assert_same_actions(run, exported(run, cli))


@pytest.mark.slow
def test_a_policy_with_memory_hands_it_on(cli):
    data = offline(record("Pendulum-v1", 2, 20))
    run = train(*data, "network=gru", "network.memory=4", "batch=slices", "steps=5", "algo.lr=0.1")
    session, policy = exported(run, cli), rlx.load_policy(run)
    memory, seen = np.zeros((1, 4), np.float32), np.ones(3, np.float32)
    for _ in range(3):
        action, memory = session.run(None, {"observation": seen[None], "memory": memory})
        np.testing.assert_allclose(action[0], policy(seen), atol=1e-5)
