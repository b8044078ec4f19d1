import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rlx.run.agents.lanes import Lanes


def drained(lanes, stored):
    while popped := lanes.pop():
        for lane, step, first in zip(stored, *popped, strict=True):
            lane.append((*step["step",].tolist(), first))


@given(
    st.integers(1, 4),
    st.integers(2, 6),
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 6)), max_size=150),
    st.integers(0, 150),
)
def test_each_step_is_stored_once_after_its_predecessor_or_as_a_first(size, slack, moves, saved_at):
    lanes, stored = Lanes(size, slack), [[] for _ in range(size)]
    episodes, ages = [0] * size, [0] * size
    for number, (row, chance) in enumerate(moves):
        if number == saved_at:
            state, lanes = lanes.state_dict(), Lanes(size, slack)
            lanes.load_state_dict(state)
        row %= size
        lanes.add(row, {("step",): np.array([row, episodes[row], ages[row]])}, chance == 0)
        episodes[row], ages[row] = episodes[row] + (chance == 0), (ages[row] + 1) * (chance > 0)
        drained(lanes, stored)
        assert number + 1 - size * len(stored[0]) < slack * size
    steps = [step[:3] for lane in stored for step in lane]
    assert len(set(steps)) == len(steps)
    for lane in stored:
        for before, (row, episode, age, first) in zip([None, *lane], lane, strict=False):
            assert first or before[:3] == (row, episode, age - 1)


def test_agents_that_always_move_keep_their_lanes_and_never_wait():
    lanes, stored = Lanes(3, 32), [[], [], []]
    for time in range(10):
        for row in range(3):
            lanes.add(row, {("step",): np.array([row, time])}, time % 4 == 3)
        drained(lanes, stored)
    assert stored == [[(row, time, time % 4 == 0) for time in range(10)] for row in range(3)]


def test_short_episodes_of_uneven_length_are_never_cut():
    lanes, stored = Lanes(2, 32), [[], []]
    for time in range(3000):
        for row in range(1 + (time % 10 == 9)):
            lanes.add(row, {("step",): np.array([row])}, time % 10 == 9)
        drained(lanes, stored)
    assert (lanes.cuts, len(stored[0])) == (0, 3300 // 2)
