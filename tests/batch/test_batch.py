import dataclasses
import re
import warnings

import pytest
import torch

from rlx.batch import EpisodeBatch, StepType, TimeStepBatch
from rlx.spec import Bounded, Categorical, Composite, EnvSpec, Unbounded

from strategies import episode_batch, episode_fields

SPEC = EnvSpec(Composite(x=Unbounded((2,)), kind=Categorical(3, start=1)), Bounded(-1, 1, (3,)))
LENGTHS = [3, 1, 2]


def last_row(tensor, value):
    changed = tensor.clone()
    changed[-1] = value
    return changed


def with_leaf(key, change):
    return lambda nested: nested.to_dict() | {key: change(nested[key])}


@pytest.mark.parametrize("kind", [TimeStepBatch, EpisodeBatch])
@pytest.mark.parametrize(
    ("field", "change", "message"),
    [
        (
            "action",
            lambda a: a[:, :2],
            "action has shape (6, 2) but must have shape (6, 3) to match the action spec",
        ),
        ("action", lambda a: a[:5], "action has batch size (5,) but must have batch size (6,)"),
        (
            "action",
            lambda a: a.double(),
            "action has dtype torch.float64 but must have dtype torch.float32",
        ),
        ("action", lambda a: a.tolist(), "action has type list but must have type Tensor"),
        ("action", lambda a: last_row(a, torch.inf), "action has the value inf at index (5, 0)"),
        (
            "observation",
            lambda o: o["x"],
            "observation has type Tensor but must have type TensorDict",
        ),
        ("observation", lambda o: o.select("x"), "observation has keys ['x']"),
        (
            "observation",
            with_leaf("kind", lambda k: last_row(k, 0)),
            "observation['kind'] has the value 0 at index 5 but must have values from 1 to 3",
        ),
        (
            "next_observation",
            with_leaf("x", lambda x: last_row(x, torch.nan)),
            "next_observation['x'] has the value nan",
        ),
        ("reward", lambda r: last_row(r, torch.nan), "reward has the value nan at index 5"),
        ("reward", lambda r: r[:, None], "reward has shape (6, 1) but must have shape (6,)"),
        (
            "terminated",
            lambda t: t.float(),
            "terminated has dtype torch.float32 but must have dtype torch.bool",
        ),
        ("truncated", lambda t: t[:2], "truncated has shape (2,) but must have shape (6,)"),
        ("info", lambda _: {"a": {"b": torch.zeros(5)}}, "info['a']['b'] has batch size (5,)"),
        ("info", lambda _: [1], "info has type list"),
        ("extras", lambda _: {"a": 1.0}, "extras['a'] has batch size ()"),
        ("step_type", lambda _: torch.full([6], 9), "step_type has the value 9"),
        (
            "step_type",
            lambda _: torch.full([6], StepType.TERMINAL),
            "step_type has the value 2 at index 0",
        ),
    ],
)
def test_the_constructors_check_every_row(kind, field, change, message):
    fields = episode_fields(SPEC, LENGTHS) | ({"lengths": LENGTHS} if kind is EpisodeBatch else {})
    fields[field] = change(fields.get(field))
    with pytest.raises(ValueError, match=re.escape(message)) as caught:
        kind(SPEC, **fields)
    assert re.fullmatch(".+ has .+ but must have .+ to match .+", str(caught.value))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lengths": [3, 1, 1]}, "lengths has sum 5 but must have sum 6"),
        ({"lengths": [3, 0, 3]}, "lengths has the value 0 at index 1"),
        ({"lengths": [3.0, 3.0]}, "lengths has dtype float64"),
        ({"lengths": [3, 3]}, "episode 1 has an end flag at step 0"),
        ({"lengths": [2, 1, 1, 2]}, "episode 0 has no end flag"),
        ({"episode_info": {"a": torch.zeros(6)}}, "episode_info['a'] has batch size (6,)"),
    ],
)
def test_lengths_must_divide_the_steps_at_their_end_flags(changes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        EpisodeBatch(SPEC, **episode_fields(SPEC, LENGTHS), **{"lengths": LENGTHS} | changes)


def test_a_value_outside_a_boxs_bounds_warns_once():
    spec = EnvSpec(Unbounded(), Bounded(-1, 1))
    fields = episode_fields(spec, LENGTHS) | {"action": torch.full([6], 1.5)}
    with warnings.catch_warnings(record=True, action="always") as caught:
        batches = [TimeStepBatch(spec, **fields) for _ in range(3)]
    assert [str(warning.message)[:24] for warning in caught] == ["action has the value 1.5"]
    assert batches[-1].action[0] == 1.5


def test_batches_are_frozen():
    batch = episode_batch(SPEC, LENGTHS)
    for name in ("reward", "lengths", "new"):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(batch, name, None)


def test_step_types_follow_from_lengths_and_flags():
    first, mid, terminal, timeout = StepType
    batch = episode_batch(SPEC, LENGTHS)
    assert batch.step_type.tolist() == [first, mid, terminal, timeout, first, timeout]
    both = episode_fields(SPEC, [1]) | {"truncated": torch.tensor([True])}
    assert TimeStepBatch(SPEC, **both).step_type.tolist() == [terminal]


def test_episode_views():
    batch = episode_batch(SPEC, LENGTHS)
    assert isinstance(batch, TimeStepBatch)
    assert batch.returns().tolist() == [1 + 2 + 3, 4, 5 + 6]
    assert batch.returns(0.5).tolist() == [1 + 1 + 0.75, 4, 5 + 3]
    assert torch.equal(batch.last_observation["x"], batch.next_observation["x"][[2, 3, 5]])
    padded = batch.padded()
    assert padded.reward.tolist() == [[1, 2, 3], [4, 0, 0], [5, 6, 0]]
    assert padded.extras["mask"].tolist() == (padded.reward > 0).tolist()
    assert padded.observation["x"].shape == (3, 3, 2)
    assert batch.split()[2].episode_info["name"] == ["e2"]


@pytest.mark.parametrize(
    "index", [1, -1, slice(1, 5, 2), [4, 0], torch.tensor([[0, 1], [2, 3]]), torch.arange(6) > 3]
)
def test_indexing_takes_the_same_steps_from_every_field(index):
    batch = episode_batch(SPEC, LENGTHS)
    part = batch[index]
    assert type(part) is TimeStepBatch
    assert torch.equal(part.reward, batch.reward[index])
    assert torch.equal(part.observation["x"], batch.observation["x"][index])
    assert torch.equal(part.info["deep", "x"], batch.info["deep", "x"][index])
    assert part.observation.batch_size == part.batch_size


def test_unlike_batches_are_not_concatenated():
    batch = episode_batch(SPEC, LENGTHS)
    other = episode_batch(EnvSpec(SPEC.observation, Bounded(-2, 2, (3,))), LENGTHS)
    with pytest.raises(ValueError, match="batch 1 has EnvSpec"):
        EpisodeBatch.concatenate([batch, other])
    without_info = TimeStepBatch(SPEC, **episode_fields(SPEC, LENGTHS) | {"info": None})
    with pytest.raises(ValueError, match=r"info\['deep'\]\['x'\] 1 has no value"):
        TimeStepBatch.concatenate([batch, without_info])


def test_to_moves_every_field_and_the_spec():
    moved = episode_batch(SPEC, LENGTHS).to("meta")
    tensors = [moved.observation["x"], moved.lengths, moved.episode_info["goal"], moved.step_type]
    assert {tensor.device.type for tensor in tensors} == {moved.spec.action.device.type} == {"meta"}
