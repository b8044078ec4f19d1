"""Random nested spaces, and batches over them."""

import numpy as np
import torch
from gymnasium import spaces
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from rlx.batch import EpisodeBatch
from rlx.spec import EnvSpec, from_space

shapes = array_shapes(min_dims=0, max_dims=3, max_side=3)
batch_shapes = array_shapes(min_dims=0, max_dims=2, max_side=3)
keys = st.sampled_from(["a", "b", "shape", "items", "a.b", "two words", "0", "é", "device"])


@st.composite
def boxes(draw):
    shape = draw(shapes)
    if draw(st.booleans()):
        dtype = draw(st.sampled_from([np.uint8, np.int8, np.uint16, np.int32, np.int64, np.uint64]))
        low = draw(st.integers(0, 50))
        return spaces.Box(low, low + draw(st.integers(0, 50)), shape, dtype)
    dtype = draw(st.sampled_from([np.float16, np.float32, np.float64]))
    low = np.full(shape, draw(st.sampled_from([-np.inf, -3.3, 0.1])), dtype)
    high = np.full(shape, draw(st.sampled_from([np.inf, 0.1, 7.7])), dtype)
    return spaces.Box(
        low, np.asarray(high + np.arange(high.size).reshape(shape), dtype), shape, dtype
    )


@st.composite
def multi_discretes(draw):
    shape = draw(array_shapes(max_dims=2, max_side=3))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    dtype = draw(st.sampled_from([np.int8, np.int64]))
    return spaces.MultiDiscrete(rng.integers(1, 5, shape), dtype, start=rng.integers(-3, 3, shape))


leaves = st.one_of(
    boxes(),
    st.builds(spaces.Discrete, st.integers(1, 9), start=st.integers(-5, 5)),
    multi_discretes(),
    st.builds(spaces.MultiBinary, st.integers(1, 4) | array_shapes(max_dims=2, max_side=3)),
    st.builds(
        spaces.Text, st.integers(2, 6), min_length=st.integers(0, 2), charset=st.just("xyé ")
    ),
)
nested_spaces = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(keys, inner, min_size=1, max_size=3).map(spaces.Dict)
    ),
    max_leaves=5,
)
env_specs = st.builds(EnvSpec, nested_spaces.map(from_space), leaves.map(from_space))
lengths = st.lists(st.integers(1, 4), min_size=1, max_size=3)


def episode_fields(spec, lengths):
    steps = sum(lengths)
    last = torch.zeros(steps, dtype=torch.bool)
    last[np.cumsum(lengths) - 1] = True
    terminated = last & (torch.arange(steps) % 2 == 0)
    return {
        "observation": spec.observation.rand([steps]),
        "action": spec.action.rand([steps]),
        "reward": torch.arange(1.0, steps + 1),
        "next_observation": spec.observation.rand([steps]),
        "terminated": terminated,
        "truncated": last & ~terminated,
        "info": {"deep": {"x": torch.rand(steps, 2)}, "word": [f"w{i}" for i in range(steps)]},
        "extras": {"log_prob": torch.rand(steps)},
    }


def episode_batch(spec, lengths):
    info = {"goal": torch.rand(len(lengths), 2), "name": [f"e{i}" for i in range(len(lengths))]}
    return EpisodeBatch(spec, **episode_fields(spec, lengths), lengths=lengths, episode_info=info)
