"""Each odd space trains, saves and loads, or is refused before the first step."""

from pathlib import Path

import numpy as np
import pytest
import torch

import rlx
from rlx.datasets.minari.writer import stacked_values
from rlx.networks import ActionMap
from rlx.networks.images import ImageSetup, Nature
from rlx.spec import Bounded

from helpers import (
    ALGOS,
    SMALL,
    SMALL_CNN,
    build,
    episode,
    metrics,
    offline,
    result,
    toy,
    train,
    write_minari,
)
from toy_envs import ACTIONS, OBSERVATIONS, Spaces

READABLE = [name for name in OBSERVATIONS if name not in ("text", "ragged", "sequence")]
BOUNDED = ["box", "scalar", "float64"]
SUITED = {
    "ppo": list(ACTIONS),
    "dqn": ["discrete"],
    "sac": BOUNDED,
    "td3": BOUNDED,
}


def assert_trains(*overrides):
    """The env itself checks every action's range, shape and dtype."""
    run = build(*overrides, *SMALL_CNN, "normalization.images=true")
    before = [weight.clone() for weight in run.algorithm.policy.parameters()]
    run.train()
    assert not run.plan.trainees[0].unsaved.changed()
    assert not any(map(torch.equal, before[-1:], list(run.algorithm.policy.parameters())[-1:]))
    if result(run.folder)["eval"]:
        env = rlx.load_env(run.folder)
        for deterministic in (True, False):
            env.step(rlx.load_policy(run.folder, deterministic=deterministic)(env.reset(seed=0)[0]))


def online(algo, observation, action):
    spaces = toy("Spaces", observation=observation, action=action)
    return [*ALGOS[algo], *spaces, "normalization=running", "env.num_envs=2", "steps=48"]


@pytest.mark.parametrize("observation", READABLE)
@pytest.mark.parametrize("algo", SUITED)
def test_every_observation(algo, observation):
    stack = 2 if algo in ("dqn", "td3") else 1
    assert_trains(*online(algo, observation, SUITED[algo][0]), f"wrapper.stack={stack}")


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("algo", SUITED)
def test_every_action(algo, action, cli):
    if action in SUITED[algo]:
        assert_trains(*online(algo, "vector", action))
        return
    Spaces.received.clear()
    done = cli(*SMALL, *online(algo, "vector", action))
    assert (done.status, Spaces.received, list(Path().glob("outputs/*"))) == (2, [], [])
    suggested = done.err.partition("Use ")[2]
    assert [name for name in SUITED if name in suggested] == [
        n for n in SUITED if action in SUITED[n]
    ]


@pytest.mark.parametrize(
    ("observation", "action"),
    [(name, "discrete") for name in [*READABLE, "text"]]
    + [("vector", name) for name in SUITED["ppo"]],
)
def test_every_space_in_a_dataset(observation, action):
    env = Spaces(observation, action)
    env.reset(seed=0)
    env.action_space.seed(0)
    rows = [
        stacked_values(space, [space.sample() for _ in range(n)])
        for space, n in [(env.observation_space, 9), (env.action_space, 8)]
    ]
    dataset = write_minari([episode(*rows, np.ones(8))] * 2, env=env)
    live = ["env=gym", *toy("Spaces", observation=observation, action=action)]
    hidden = ["spec.exclude=[mission]"] if observation == "text" else []
    assert_trains(*offline(dataset), *live, *hidden, "normalization=dataset", "steps=3")


def test_an_offset_discrete_action_reaches_the_env_as_it_is():
    Spaces.received.clear()
    train(*online("dqn", "vector", "discrete"))
    assert {int(action) for action in Spaces.received} == {-1, 0, 1}


def test_text_is_refused_with_its_mend_and_the_mend_works(cli):
    done = cli(*SMALL, *online("ppo", "text", "discrete"))
    assert done.status == 2
    assert "observation['mission'] is text" in done.err
    assert "spec.exclude=[mission]" in done.err
    assert_trains(*online("ppo", "text", "discrete"), "spec.exclude=[mission]", "wrapper.stack=2")


def test_an_unknown_space_is_refused_by_name(cli):
    assert "Sequence spaces are not supported" in cli(*SMALL, *online("ppo", "sequence", "box")).err


def test_leaves_match_by_name_in_any_order():
    run = train(*online("sac", "odd_keys", "box"))
    policy, observation = rlx.load_policy(run), rlx.load_env(run).reset(seed=0)[0]
    action = policy(observation)
    assert np.array_equal(policy(dict(reversed(observation.items()))), action)
    swapped = observation | {"items": observation["a.b"], "a.b": observation["items"]}
    assert not np.array_equal(policy(swapped), action)


@pytest.mark.parametrize(("exclude", "inputs"), [("[a.b]", 5), ("[[a,b,c],e]", 2), ("[a]", 3)])
def test_excluded_leaves_never_reach_the_network(exclude, inputs):
    run = build(*online("ppo", "nested", "box"), f"spec.exclude={exclude}")
    assert run.algorithm.policy.actor.encoder.inputs.size == inputs


@pytest.mark.parametrize(
    ("shape", "order"),
    [
        ((3, 40, 36), (0, 1, 2)),
        ((40, 36, 3), (2, 0, 1)),
        ((50, 36, 36), (0, 1, 2)),
        ((4, 40, 36, 3), (0, 3, 1, 2)),
        ((4, 3, 40, 36), (0, 1, 2, 3)),
    ],
)
def test_only_a_channel_last_image_is_transposed(shape, order):
    spec, seen = Bounded(0, 255, shape, torch.uint8), []
    cnn, image = Nature(ImageSetup(spec, [1, 1, 1], 1, False)), spec.rand()
    cnn.convolutions.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    cnn(image[None])
    assert torch.equal(seen[0][0], image.permute(order).flatten(0, -3) / 255)


def test_whole_numbers_in_a_float_action_stay_continuous_and_finite_on_the_bound():
    env = Spaces("vector", "box")
    actions = np.array([[0, 10], [10, 0]], np.float32)
    run = build(
        *offline(write_minari([episode(np.zeros((3, 3), np.float32), actions)], env=env)), "steps=2"
    )
    run.train()
    assert run.algorithm.policy.actions.kind == "bounded numbers"
    assert metrics(run.folder)[0]["loss/bc"] == pytest.approx(1, abs=0.1)


def test_the_unit_range_is_mapped_onto_the_box_and_clipped():
    actions = ActionMap.of(Bounded(0, 10, (4,)))
    assert actions.decode(torch.tensor([-1, 0, 0.5, 7])).tolist() == [0, 5, 7.5, 10]
    assert actions.encode(torch.tensor([0, 5, 7.5, 10])).tolist() == [-1, 0, 0.5, 1]


@pytest.mark.parametrize("algo", ["ppo", "sac", "td3"])
def test_noise_has_zero_mean_and_is_drawn_for_each_row(algo):
    algorithm = build(*online(algo, "vector", "box")).algorithm
    with torch.no_grad():
        algorithm.policy.actor.head.mean.weight.zero_()
        algorithm.policy.actor.head.mean.bias.zero_()
        actions = algorithm.policy.actions.decode(algorithm.act(torch.zeros(4000, 3), step=999)[0])
    assert actions.mean(0).tolist() == pytest.approx([5, 5], abs=0.25)
    assert len(actions.unique(dim=0)) > 3000


def test_a_rollout_one_longer_than_the_minibatch_has_finite_losses():
    run = train(*ALGOS["ppo"], *toy("Walk"), "algo.rollout_steps=17", "batch.size=16", "steps=34")
    assert np.isfinite([metrics(run)[0][f"loss/{name}"] for name in ("policy", "value")]).all()


def test_float64_is_cast_once_and_other_dtypes_stay():
    for name, dtype in [
        ("float64", torch.float32),
        ("float16", torch.float16),
        ("uint16", torch.uint16),
    ]:
        run = build(*online("sac", name, "float64"))
        run.train()
        batch = run.experience.sample()
        assert batch.observation.dtype == dtype
        assert (
            batch.action.dtype == batch.reward.dtype == torch.get_default_dtype() == torch.float32
        )
        tensors = [*run.algorithm.parameters(), *run.algorithm.buffers()]
        assert torch.float64 not in {tensor.dtype for tensor in tensors}
