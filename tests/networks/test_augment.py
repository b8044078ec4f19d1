import shutil

import numpy as np
import pytest
import torch
from torch.nn import functional

import rlx
from rlx.networks.augment import Augment, Augmenter, Color, Crop, Shift
from rlx.spec import Bounded

from helpers import ALGOS, SMALL_CNN, assert_same_run, build, offline, record, result, toy, train

NESTED = [*toy("Spaces", observation="image_and_vector"), *SMALL_CNN]


class Blank(Augment):
    def __init__(self, shade: int = 7):
        self.shade = shade

    def apply(self, images, rng):
        return torch.full_like(images, self.shade)


rlx.register("augment", "blank", Blank)


def augmented(augment, frame, rows, steps=()):
    """The same frame in every row, and what becomes of it."""
    spec = Bounded(0, 255, frame.shape, torch.uint8)
    given = frame.expand(rows, *steps, *frame.shape)
    return Augmenter(augment, spec, np.random.default_rng(0))(given, rows)


def test_each_row_is_one_of_the_papers_shifts_and_its_frames_move_together():
    frames = torch.randint(256, (2, 9, 8, 3), dtype=torch.uint8)
    padded = functional.pad(frames.permute(0, 3, 1, 2).float(), [1] * 4, "replicate").permute(
        0, 2, 3, 1
    )
    shifts = [padded[:, y : y + 9, x : x + 8].byte() for y in range(3) for x in range(3)]
    rows = augmented(Shift(1), frames, 100)
    assert {[row.equal(each) for each in shifts].index(True) for row in rows} == set(range(9))


@pytest.mark.parametrize("augment", [Shift(2), Crop(0.5), Color()])
def test_a_sequence_gets_one_draw(augment):
    rows = augmented(augment, torch.randint(256, (9, 8, 3), dtype=torch.uint8), 20, steps=(3,))
    assert (rows.dtype, rows[:, 0].equal(rows[:, 2]), rows[0].equal(rows[1])) == (
        torch.uint8,
        True,
        False,
    )


def test_a_crop_is_a_part_of_the_image():
    ramp = (5 * torch.arange(50)).byte().expand(50, 50)
    rows = augmented(Crop(0.5), ramp, 200)[:, 0].int()
    spans = (rows[:, -1] - rows[:, 0]) / 245
    assert (rows.diff() >= 0).all()
    assert (spans.min().item(), spans.max().item()) == pytest.approx((0.5, 1), abs=0.02)


def test_color_against_worked_numbers():
    class Highest:
        def uniform(self, low, high, size):
            return np.broadcast_to(high, size)

    pixels = torch.tensor([[10, 20, 30], [50, 60, 70]], dtype=torch.uint8).T.reshape(1, 1, 3, 1, 2)
    # Half as bright again: 15 to 105 around 60. Twice the contrast: -30 to 150. Then saturation.
    changed = Color(0.5, 1.0, 1.0).apply(pixels, Highest())
    assert changed.reshape(3, 2).T.tolist() == [[-60, 0, 60], [60, 120, 180]]


@pytest.mark.parametrize("algo", ["ppo", "pqn", "dqn", "bc"])
def test_the_algorithm_gets_it_but_the_buffer_and_other_leaves_do_not(algo):
    dataset = record("toy_envs:Spaces-v0", 3, 9, observation="channels_first")
    setting = [*ALGOS[algo], *NESTED] if algo in ALGOS else [*offline(dataset), *SMALL_CNN]
    run, seen = build(*setting, "augment=blank", "augment.shade=9", "steps=24"), []
    take = "rollout" if run.algorithm.learns_from == "rollouts" else "sample"
    run.algorithm.update = lambda data, step: seen.append(getattr(data, take)()) or {}
    run.train()
    batch, stored = seen[-1], run.experience.buffer.read(np.arange(2)).observation
    for observation in (batch.observation, batch.next_observation):
        assert ((observation if algo == "bc" else observation["image"]) == 9).all()
        assert algo == "bc" or observation["state"].abs().max() <= 1
    assert not ((stored if algo == "bc" else stored["image"]) == 9).all()


@pytest.mark.parametrize(("algo", "augment"), [("ppo", "crop"), ("dqn", "color"), ("pqn", "shift")])
def test_it_resumes_exactly(algo, augment, cli):
    setting = *ALGOS[algo], *NESTED, "steps=48", "checkpoint.every=30"
    run = train(*setting, f"augment={augment}")
    assert result(run)["fingerprint"] != result(train(*setting))["fingerprint"]
    shutil.copytree(run, "resumed")
    assert cli("resume", "resumed", "--checkpoint", 30).status == 0
    assert_same_run("resumed", run)


def test_its_stream_is_its_own():
    setting = *ALGOS["dqn"], *NESTED, "steps=48"
    idle = (
        "augment=color",
        *(f"augment.{key}=0" for key in ("brightness", "contrast", "saturation")),
    )
    assert result(train(*setting, *idle)) == result(train(*setting))
