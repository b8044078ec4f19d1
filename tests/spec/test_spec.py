import dataclasses
import warnings

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlx.spec import (
    Binary,
    Bounded,
    Categorical,
    Composite,
    EnvSpec,
    Text,
    Unbounded,
    from_space,
    to_space,
)

LEAVES = [Bounded(-1, 1, (2,)), Unbounded((2,)), Categorical(3, start=-1), Binary(2), Text(4)]


def leaf(*shape, device=None):
    return Unbounded(shape, device=device)


@pytest.mark.parametrize("spec", [*LEAVES, Composite(a=LEAVES[0], b={"c": None})], ids=repr)
def test_to_takes_a_device_and_refuses_a_dtype(spec):
    moved = spec.to("meta")
    assert (moved.device.type, spec.device.type) == ("meta", "cpu")
    assert moved != spec
    assert moved.to("cpu") == spec
    with pytest.raises(TypeError, match="dtype"):
        spec.to(torch.float64)


def test_specs_differ_by_kind_range_shape_and_dtype():
    specs = [*LEAVES, Bounded(-1, 2, (2,)), Bounded(-1, 1, (3,)), Categorical(3), Text(5)]
    specs += [Unbounded((2,), torch.float64), Categorical(2, shape=(2,), dtype=torch.int8)]
    assert [[a == b for a in specs] for b in specs] == np.eye(len(specs), dtype=bool).tolist()


def test_repr_is_short_even_for_an_image():
    assert repr(Bounded(0, 255, (84, 84), torch.uint8)) == (
        "Bounded(low=0, high=255, shape=(84, 84), dtype=torch.uint8, device=cpu)"
    )


def test_categorical_draws_every_value_of_each_element():
    spec = Categorical([[2], [3]], start=[[-1], [5]])
    torch.manual_seed(0)
    values = spec.rand([200])
    assert values.shape == (200, 2, 1)
    assert values[:, 0].unique().tolist() == [-1, 0]
    assert values[:, 1].unique().tolist() == [5, 6, 7]


def test_rand_repeats_under_torchs_seed():
    draws = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        draws.append(leaf(3).rand().tolist())
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize(
    "value",
    [
        torch.tensor([0.0, 2.0]),
        torch.tensor([0.0, torch.nan]),
        torch.zeros(3),
        torch.zeros(2, dtype=torch.float64),
        "text",
    ],
)
def test_is_in_is_false_for_any_kind_of_misfit(value):
    assert not Bounded(-1, 1, (2,)).is_in(value)


def test_project_takes_the_nearest_value():
    assert Bounded([0, -1], [1, np.inf]).project(torch.tensor([3.0, 9.0])).tolist() == [1, 9]
    assert Categorical(3, start=-1).project(torch.tensor([-7, 0, 4])).tolist() == [-1, 0, 1]
    assert Binary(2).project(torch.tensor([0.2, 0.9])).tolist() == [0, 1]
    assert Text(3, charset="ab").project("a-bbb") == "abb"


def test_encode_copies_and_refuses_a_cast_that_changes_a_number():
    source = np.zeros(2, np.float32)
    encoded = leaf(2).encode(source)
    source += 1
    assert encoded.tolist() == [0, 0]
    for spec, value in [(Categorical(3), 1.5), (Bounded(0, 255, (), torch.uint8), 300)]:
        with pytest.raises(
            ValueError, match=f"has the value {value} but must have values of dtype"
        ):
            spec.encode(value)


def test_the_widest_integers_stay_exact():
    spec = from_space(spaces.Box(-np.inf, np.inf, (1,), np.int64))
    value = torch.tensor([2**63 - 2])
    assert spec.project(value).tolist() == [2**63 - 2]
    assert spec.is_in(spec.rand([4]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Bounded(1, 0),
        lambda: Bounded(np.nan, 0),
        lambda: Bounded([0, 0], 1, shape=(3,)),
        lambda: Bounded(0, 300, dtype=torch.uint8),
        lambda: Categorical(0),
        lambda: Categorical(2.5),
        lambda: Unbounded((-1,)),
        lambda: Text(1, min_length=2),
    ],
)
def test_an_impossible_spec_is_refused(make):
    with pytest.raises((ValueError, TypeError)):
        make()


@pytest.mark.parametrize(
    "space",
    [
        spaces.Sequence(spaces.Discrete(2)),
        spaces.Graph(spaces.Discrete(2), None),
        spaces.OneOf([spaces.Discrete(2)]),
    ],
)
def test_other_spaces_are_refused_by_name(space):
    with pytest.raises(ValueError, match=type(space).__name__):
        from_space(spaces.Dict(a=space))


def test_a_tuple_is_not_a_dict_of_numerals_and_key_order_is_kept():
    part = spaces.Discrete(2)
    assert from_space(spaces.Tuple([part])) != from_space(spaces.Dict({"0": part}))
    unsorted = spaces.Dict([("b", part), ("a", part)], sort_keys=False)
    assert list(to_space(from_space(unsorted)).keys()) == ["b", "a"]
    assert from_space(unsorted) == Composite(a=Categorical(2), b=Categorical(2))


def test_empty_composites_round_trip_and_sample():
    space = spaces.Dict(empty=spaces.Dict(), none=spaces.Tuple([]), x=spaces.Discrete(2))
    spec = from_space(space)
    assert to_space(spec) == space
    assert spec.is_in(spec.project(spec.rand([2])))
    assert spec.to_numpy(spec.encode(space.sample())) in space


def test_env_spec_is_frozen_all_the_way_down():
    observation = Composite(a={"b": leaf()})
    spec = EnvSpec(observation, Categorical(2))
    with pytest.raises(dataclasses.FrozenInstanceError):
        spec.action = leaf()
    with pytest.raises(RuntimeError, match="locked"):
        spec.observation["a", "c"] = leaf()
    observation["later"] = leaf()
    assert "later" not in spec.observation


class TestComposite:
    def test_inner_composites_take_the_parents_shape_and_device(self):
        s = leaf(2, 3, 4, device="meta")
        spec = Composite({("a", "b"): s}, shape=(2, 3))
        assert spec == Composite({"a": {"b": s}}, shape=(2, 3))
        assert spec == Composite(a=Composite(b=s), shape=(2, 3))
        spec["x", "y"] = s
        for inner in (spec, spec["a"], spec["x"]):
            assert (inner.shape, inner.device.type) == ((2, 3), "meta")
        assert spec["a"]["b"] is spec["a", "b"] is s

    def test_samples_have_the_batch_shape_and_then_the_specs(self):
        spec = Composite({("a", "b"): leaf(2, 3, 4)}, shape=(2, 3))
        sample = spec.rand([5])
        assert sample.batch_size == sample["a"].batch_size == (5, 2, 3)
        assert sample["a", "b"].shape == (5, 2, 3, 4)
        assert spec.encode(spec.to_numpy(sample)).batch_size == (5, 2, 3)

    def test_the_first_leaf_gives_every_level_its_device(self):
        spec = Composite(early={}, inner={})
        assert spec.device is None
        spec["inner"]["x"] = leaf(device="meta")
        assert spec.device == spec["early"].device == torch.device("meta")

    @pytest.mark.parametrize("key", ["b", ("b", "c")])
    def test_a_misfit_is_refused_and_leaves_no_trace(self, key):
        spec = Composite(a=leaf(2), shape=(2,))
        with pytest.raises(ValueError, match="has device meta but must have device cpu"):
            spec[key] = leaf(2, device="meta")
        with pytest.raises(ValueError, match=r"has shape \(3,\) but must have a shape that starts"):
            spec[key] = leaf(3)
        assert spec.keys() == ["a"]

    def test_keys_items_and_values(self):
        a, c = leaf(1), leaf(2)
        spec = Composite(a=a, b={"c": c}, d=None)
        assert spec.keys() == list(spec) == ["a", "b", "d"]
        assert spec.keys(include_nested=True) == ["a", "b", ("b", "c"), "d"]
        assert spec.keys(leaves_only=True) == ["a", "d"]
        assert spec.items(True, True) == [("a", a), (("b", "c"), c), ("d", None)]
        assert spec.values(True, True) == [a, c, None]

    @pytest.mark.parametrize("key", ["z", ("b", "z"), ("a", "z"), ("z", "z")])
    def test_a_missing_key_is_a_key_error(self, key):
        spec = Composite(a=leaf(), b={"c": leaf()})
        with pytest.raises(KeyError):
            spec[key]
        with pytest.raises(KeyError):
            del spec[key]

    def test_delete_and_recursive_update(self):
        spec = Composite(a={"b": leaf(1), "c": leaf(1)}, d=None)
        spec.update(Composite(a={"c": leaf(2), "e": leaf(3)}, d=leaf(4)))
        del spec["a", "b"]
        assert spec == Composite(a={"c": leaf(2), "e": leaf(3)}, d=leaf(4))

    def test_a_placeholder_is_left_out_of_samples(self):
        spec = Composite(a=leaf(), b=None)
        assert list(spec.rand().keys()) == ["a"]
        assert spec.is_in(spec.rand())

    def test_locking(self):
        spec = Composite(a={"b": leaf()}).lock_()
        with pytest.raises(RuntimeError, match="locked"):
            del spec["a"]
        spec["a"]["c"] = leaf()
        spec.lock_(recurse=True)
        with pytest.raises(RuntimeError, match="locked"):
            spec.update({"a": {"d": leaf()}})
        spec.unlock_(recurse=True)["a", "d"] = leaf()
        assert spec["a"].keys() == ["b", "c", "d"]

    def test_keys_are_never_attributes(self):
        spec = Composite({"shape": leaf(1), "items": leaf(2), "device": leaf(3)}, mapping=leaf(4))
        assert (spec.shape, spec["shape"].shape, len(spec.items())) == ((), (1,), 4)
        assert spec.rand([2])["items"].shape == (2, 2)
        assert not hasattr(spec, "mapping")

    def test_type_check_names_the_leaf(self):
        spec = Composite(a={"b": leaf(2)})
        with warnings.catch_warnings(action="error"):
            spec.type_check(spec.rand([3]))
        with pytest.raises(ValueError, match=r"value\['a'\]\['b'\] has dtype torch.int64"):
            spec.type_check({"a": {"b": torch.zeros(2, dtype=torch.int64)}})
        with pytest.raises(ValueError, match=r"has keys \['a', 'z'\] but must have keys \['a'\]"):
            spec.type_check({"a": {"b": torch.zeros(2)}, "z": torch.zeros(())})
