"""What must hold for every nested space."""

import copy
import pickle

import numpy as np
import torch
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given, settings

from rlx.batch import EpisodeBatch, TimeStepBatch
from rlx.spec import Composite, from_space, to_space, tree
from rlx.spec.plain import from_plain, to_plain

from strategies import batch_shapes, env_specs, episode_batch, lengths, nested_spaces


@given(nested_spaces)
def test_spaces_and_plain_values_round_trip(space):
    spec = from_space(space)
    assert to_space(spec) == space
    assert from_space(to_space(spec)) == spec
    assert from_plain(to_plain(spec), "spec") == spec
    assert pickle.loads(pickle.dumps(spec)) == copy.deepcopy(spec) == spec


@given(nested_spaces)
def test_a_spaces_samples_round_trip(space):
    space.seed(0)
    spec, sample = from_space(space), space.sample()
    encoded = spec.encode(sample)
    assert spec.is_in(encoded)
    np.testing.assert_equal(spec.to_numpy(encoded), sample)


@given(nested_spaces, batch_shapes)
def test_random_values_are_in_the_spec_and_the_space(space, shape):
    torch.manual_seed(0)
    spec = from_space(space)
    value = spec.rand(shape)
    assert spec.is_in(value)
    assert spec.to_numpy(spec.rand()) in space
    spec.type_check(spec.zero(shape))
    if isinstance(spec, Composite):
        assert value.batch_size == spec.zero(shape).batch_size == shape


@given(nested_spaces, batch_shapes)
def test_project_lands_in_the_spec_and_stays_there(space, shape):
    torch.manual_seed(0)
    spec = from_space(space)

    def wild(leaf):
        if isinstance(leaf, torch.Tensor):
            return torch.randn(leaf.shape).mul(1e3).where(torch.rand(leaf.shape) > 0.2, torch.nan)
        return leaf + "?" + leaf + leaf

    projected = spec.project(tree.map_leaves(wild, shape, spec.rand(shape)))
    assert spec.is_in(projected)
    for value in (projected, spec.rand(shape)):
        assert data_equivalence(
            spec.to_numpy(spec.project(value)), spec.to_numpy(value), exact=True
        )


@settings(max_examples=30)
@given(env_specs, lengths, lengths)
def test_split_undoes_concatenate(spec, first, second):
    torch.manual_seed(0)
    parts = [episode_batch(spec, first), episode_batch(spec, second)]
    joined = EpisodeBatch.concatenate(parts)
    assert joined.split([len(first), len(second)]) == parts
    assert EpisodeBatch.concatenate(joined.split()) == joined
    steps = TimeStepBatch.concatenate(parts)
    assert steps.split([sum(first), sum(second)]) == [part[:] for part in parts]
    assert TimeStepBatch.concatenate(steps.split()) == steps


@settings(max_examples=30)
@given(env_specs, lengths)
def test_batches_round_trip_through_lists_and_tensordicts(spec, lengths):
    torch.manual_seed(0)
    episodes = episode_batch(spec, lengths)
    for batch in (episodes, episodes[:]):
        assert type(batch).from_list(spec, batch.to_list()) == batch
        assert type(batch).from_tensordict(spec, batch.to_tensordict()) == batch
    padded = episodes.padded()
    real = padded[padded.extras["mask"]]
    del real.extras["mask"]
    assert real == episodes[:]
