"""The ring against a plain list of what was added."""

import tracemalloc
from collections import deque

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlx.algorithms import td_target
from rlx.buffers.mirror import Mirror
from rlx.buffers.options import Memmap, Replay
from rlx.buffers.ring import RingBuffer
from rlx.samplers.uniform import Episodes, NStep, Slices, Transitions
from rlx.spec import Bounded, Categorical, EnvSpec, Unbounded
from rlx.store.checkpoints import Checkpoints

SPEC = EnvSpec(Unbounded((), torch.int64), Categorical(2))
RNG = np.random.default_rng


class Feeder:
    """Adds steps whose frames are serial numbers, and keeps each step as it was live."""

    def __init__(self, buffer, ends):
        self.buffer, self.ends, self.serial, self.steps = buffer, ends, 0, []
        self.stacks = [self.fresh() for _ in range(buffer.num_envs)]
        buffer.begin({(): np.array([stack[-1] for stack in self.stacks])})

    def frame(self):
        self.serial += 1
        return self.serial

    def fresh(self):
        return deque([self.frame()] * self.buffer.stack, self.buffer.stack)

    def feed(self, count):
        for _ in range(count):
            finals, ended = [], []
            for env, stack in enumerate(self.stacks):
                before = list(stack)
                stack.append(self.frame())
                ended.append(self.ends(len(self.steps) // len(self.stacks)))
                self.steps.append((before, list(stack), ended[-1]))
                if ended[-1]:
                    finals.append(stack[-1])
                    self.stacks[env] = self.fresh()
            ended, shown = np.array(ended), np.array([stack[-1] for stack in self.stacks])
            final = {(): np.array(finals)} if finals else None
            ones = np.ones(len(ended))
            self.buffer.add(
                {(): ones}, ones, ended & False, ended, {(): shown}, final, {("extras", "x"): shown}
            )
        return self


def contents(buffer):
    batch = buffer.read(np.arange(len(buffer)))
    frames = (
        x.reshape(len(buffer), -1).tolist() for x in (batch.observation, batch.next_observation)
    )
    return list(zip(*frames, batch.truncated.tolist(), strict=True))


rings = st.builds(
    RingBuffer, st.just(SPEC), st.integers(1, 4), st.integers(1, 3), st.integers(1, 12)
)
endings = st.builds(
    lambda rng, share: lambda _: rng.random() < share,
    st.integers(0, 999).map(RNG),
    st.sampled_from([0.0, 0.1, 0.5, 1.0]),
)


@given(rings, endings, st.integers(1, 40))
def test_stored_stacks_equal_the_live_ones(buffer, ends, count):
    feeder = Feeder(buffer, ends).feed(count)
    assert contents(buffer) == feeder.steps[-buffer.length * buffer.num_envs :]
    present = buffer.present()[()].reshape(buffer.num_envs, -1)
    assert present.tolist() == [list(stack) for stack in feeder.stacks]


@given(rings, endings, st.lists(st.integers(1, 20), min_size=1, max_size=4))
def test_a_mirror_keeps_up_with_its_ring(buffer, ends, counts):
    feeder, mirror = Feeder(buffer, ends), Mirror(buffer, torch.device("cpu"))
    for count in counts:
        feeder.feed(count)
        assert contents(mirror) == feeder.steps[-buffer.length * buffer.num_envs :]


@pytest.mark.parametrize("sampler", [Transitions(8), NStep(8), Slices(8, 4), Episodes(3)])
def test_every_sampler_draws_the_same_from_a_mirror(sampler):
    buffer = Feeder(RingBuffer(SPEC, 2, 2, 30), lambda time: time % 7 == 6).feed(50).buffer
    mirror = Mirror(buffer, torch.device("cpu"))
    assert sampler.sample(mirror, RNG(0)) == sampler.sample(buffer, RNG(0))


@given(rings, endings, st.integers(1, 40))
def test_a_window_follows_one_episode_as_far_as_it_is_held(buffer, ends, count):
    Feeder(buffer, ends).feed(count)
    steps = contents(buffer)
    for start, (window, mask) in enumerate(
        zip(*buffer.windows(np.arange(len(steps)), 4), strict=True)
    ):
        expected = [start]
        while (
            len(expected) < 4
            and not steps[expected[-1]][2]
            and expected[-1] + buffer.num_envs < len(steps)
        ):
            expected.append(expected[-1] + buffer.num_envs)
        assert window[mask].tolist() == expected
        assert window[-1] == expected[-1]


@given(
    rings, endings, st.lists(st.tuples(st.integers(0, 15), st.booleans()), min_size=1, max_size=4)
)
def test_a_ring_comes_back_from_its_pieces(tmp_path_factory, buffer, ends, legs):
    folder, feeder = tmp_path_factory.mktemp("pieces"), Feeder(buffer, ends).feed(1)
    checkpoints = Checkpoints(folder)
    for count, cut in legs:
        if cut:
            feeder.stacks[0] = feeder.fresh()
            buffer.begin({(): np.array([feeder.serial])}, np.array([0]))
        feeder.feed(count)
        checkpoints.save({"step": buffer.time}, [buffer], keep=1)
    restored = RingBuffer(SPEC, buffer.stack, buffer.num_envs, buffer.length)
    Checkpoints(folder).resume([restored])
    assert restored.latest(99) == buffer.latest(99)
    assert np.array_equal(restored.present()[()], buffer.present()[()])


def test_beginning_afresh_ends_the_old_episode_as_a_timeout():
    buffer = Feeder(RingBuffer(SPEC, 2, 1, 5), lambda _: False).feed(2).buffer
    buffer.begin({(): np.array([50])})
    assert contents(buffer) == [([1, 1], [1, 2], False), ([1, 2], [2, 3], True)]
    assert buffer.present()[()].tolist() == [[50, 50]]


@pytest.mark.parametrize("option", [Replay, Memmap])
def test_no_sample_crosses_an_end_or_the_write_position_after_wrapping(option, tmp_path):
    buffer = option(capacity=1000).ring(SPEC, 4, 1, 1, tmp_path)
    steps = Feeder(buffer, lambda time: time % 999 == 998).feed(2500).steps[-1000:]
    place = {tuple(before): index for index, (before, _, _) in enumerate(steps)}
    end = next(index for index, step in enumerate(steps) if step[2])

    batch = NStep(5000, n=3, gamma=1).sample(buffer, RNG(0))
    for before, after, reward in zip(
        batch.observation, batch.next_observation, batch.reward, strict=True
    ):
        first = place[tuple(before.tolist())]
        last = min(first + 2, end if first <= end else 999)
        assert (after.tolist(), reward) == (steps[last][1], last - first + 1)

    slices = Slices(3000, length=8).sample(buffer, RNG(0))
    goes_on = slices.extras["mask"][:, 1:]
    assert goes_on.float().mean() > 0.95
    assert torch.equal(slices.observation[:, 1:][goes_on], slices.next_observation[:, :-1][goes_on])
    assert not slices.truncated[:, :-1][goes_on].any()


@pytest.mark.parametrize("ends", [(19, 39), (0, 2, 7, 37)])
def test_every_step_is_in_equally_many_slices(ends):
    buffer = Feeder(RingBuffer(SPEC, 1, 2, 36), ends.__contains__).feed(40).buffer
    slices = Slices(40_000, length=8).sample(buffer, RNG(0))
    counts = slices.observation[slices.extras["mask"]].unique(return_counts=True)[1]
    assert len(counts) == len(buffer)
    assert counts.max() < 1.15 * counts.min()


def test_short_episodes_are_padded_in_slices_and_whole_in_episodes():
    buffer = Feeder(RingBuffer(SPEC, 1, 2, 8), lambda time: time % 3 == 2).feed(10).buffer
    slices = Slices(50, length=5).sample(buffer, RNG(0))
    assert set(slices.extras["mask"].sum(1).tolist()) == {1, 2, 3}
    assert torch.equal(slices.reward, slices.extras["mask"].float())
    episodes = Episodes(50).sample(buffer, RNG(0))
    assert episodes.lengths.unique().tolist() == episodes.returns().unique().tolist() == [3]
    assert len(episodes.observation[::3].unique()) == 4


@pytest.mark.parametrize(("terminated", "target"), [(False, 10.9), (True, 1)])
def test_only_termination_cancels_the_bootstrap(terminated, target):
    buffer, one = RingBuffer(SPEC, 1, 1, 4), np.ones(1, int)
    buffer.begin({(): 0 * one})
    buffer.add(
        {(): one}, one, np.array([terminated]), np.array([True]), {(): 77 * one}, {(): 10 * one}, {}
    )
    batch = Transitions(1).sample(buffer, RNG(0))
    assert td_target(batch, batch.reward, batch.next_observation, 0.99).item() == pytest.approx(
        target
    )


def test_an_n_step_target_stops_at_a_timeout():
    buffer, one, no = RingBuffer(SPEC, 1, 1, 4), np.ones(1, int), np.array([False])
    buffer.begin({(): 0 * one})
    buffer.add({(): one}, one, no, no, {(): one}, None, {})
    buffer.add({(): one}, one, no, ~no, {(): 77 * one}, {(): 5 * one}, {})
    buffer.add({(): one}, 1000 * one, no, no, {(): 78 * one}, None, {})
    batch = NStep(30, n=3, gamma=0.9).sample(buffer, RNG(0))
    targets = td_target(batch, batch.reward, batch.next_observation, 0.9)
    assert targets[batch.observation == 0].unique().item() == pytest.approx(5.95)


def test_replay_keeps_an_atari_step_in_7500_bytes(tmp_path):
    spec = EnvSpec(Bounded(0, 255, (84, 84), torch.uint8), Categorical(6))
    buffer, frame = (
        Replay(2000).ring(spec, 4, 1, 1, tmp_path),
        {(): np.zeros((1, 84, 84), np.uint8)},
    )
    buffer.begin(frame)
    for time in range(5000):
        lost_life = np.array([time % 30 == 29])
        buffer.add(
            {(): 0}, 0, lost_life, np.array([False]), frame, frame if lost_life[0] else None, {}
        )
    held = sum(array.nbytes for array in (*buffer.columns.values(), *buffer.finals.values()))
    assert held / len(buffer) <= 7500


def test_memmap_holds_its_steps_outside_memory(tmp_path):
    tracemalloc.start()
    buffer = Memmap(1_000_000).ring(SPEC, 1, 1, 1, tmp_path)
    allocated, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert allocated < sum(column.nbytes for column in buffer.columns.values()) / 100
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("buffer", "mend"), [("replay", "buffer=memmap"), ("memmap", "hydra.run.dir")]
)
def test_a_buffer_that_cannot_fit_is_refused_with_its_size(cli, buffer, mend):
    done = cli("algo=dqn", "env=atari", f"buffer={buffer}", "buffer.capacity=1e11", "logger=none")
    assert done.status == 2
    assert "708.2 TB" in done.err
    assert mend in done.err


def test_a_checkpoint_writes_only_new_rows_and_drops_overwritten_ones(tmp_path):
    feeder, checkpoints = (
        Feeder(RingBuffer(SPEC, 1, 1, 5000), lambda _: False),
        Checkpoints(tmp_path),
    )

    def save(count):
        checkpoints.save({"step": feeder.feed(count).buffer.time}, [feeder.buffer], keep=1)
        return {path: path.stat() for path in (tmp_path / "buffer").iterdir()}

    before, after = save(5000), save(100)
    ((old, stamp),), (new,) = before.items(), after.keys() - before.keys()
    assert after[old].st_mtime_ns == stamp.st_mtime_ns
    assert after[new].st_size < stamp.st_size / 10
    assert old not in save(5000)
