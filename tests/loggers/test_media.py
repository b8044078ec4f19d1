import json
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch

import rlx
from rlx.algorithms import average
from rlx.store.media import MediaFiles

from helpers import ALGOS, build, metrics, offline, record, train

PICTURES = "imports=[own_addons]", "addons=[pictures]"


def test_the_folder_gets_the_latest_at_each_row():
    run = train(*offline(record("CartPole-v1", 2, 9)), *PICTURES, "steps=130", "batch.size=2")
    assert sorted(path.name for path in run.glob("media/debug/picture/*")) == [
        "step_100.png",
        "step_130.png",
    ]
    assert np.array_equal(
        PIL.Image.open(run / "media/debug/picture/step_100.png"), np.full((5, 7, 3), 100)
    )
    stored = json.loads((run / "media/debug/values/step_130.json").read_text())
    assert (stored["counts"], stored["edges"][::64]) == ([2, *[0] * 62, 1], [0, 130])
    assert not any(name.startswith("debug") for row in metrics(run) for name in row)


def test_an_algorithm_logs_them_too_and_a_resume_loses_none(cli):
    run = build(*ALGOS["ppo"], "steps=30", "checkpoint.every=26")
    update = run.algorithm.update
    run.algorithm.update = lambda *given: average([update(*given), {"w": rlx.Histogram([1, 2])}])
    run.train()
    shutil.rmtree(run.folder / "media")
    assert cli("resume", run.folder, "--checkpoint", 26).status == 0
    assert sum(json.loads((run.folder / "media/w/step_30.json").read_text())["counts"]) == 2


@pytest.mark.parametrize("values", [[], [7, 7], [1e30], [np.nan], [1, np.nextafter(1, 2)], [True]])
def test_any_numbers_make_a_histogram(values):
    counts, edges = rlx.Histogram(values).counts_and_edges()
    assert (counts.sum(), edges[0] < edges[-1]) == (np.isfinite(values).sum(), True)


@pytest.mark.parametrize(
    ("values", "first_row"),
    [
        (np.uint8([[0, 7]]), [0, 7]),
        (torch.tensor([[0.2, 0.6]], requires_grad=True), [51, 153]),
        ([[-10.0, 0.0, 40.0, np.nan]], [0, 51, 255, 0]),
        (np.array([[True, False]])[:, ::-1], [0, 255]),
        (torch.ones(3, 1, 2, dtype=torch.bfloat16), [255, 255]),
    ],
)
def test_pixels_against_worked_numbers(values, first_row):
    assert rlx.Image(values).pixels().tolist() == [[[value] * 3 for value in first_row]]


@pytest.mark.parametrize("shape", [(5,), (2, 3, 8, 8), (8, 8, 8), (0, 4)])
def test_what_is_no_picture_is_refused(shape):
    with pytest.raises(ValueError, match="takes one picture"):
        rlx.Image(np.zeros(shape))


def test_a_name_stays_within_the_folder():
    files = MediaFiles(Path("run/media"))
    files.taken_from({name: rlx.Histogram([1]) for name in ("../../up", "/root", "a:b")})
    files.write(1)
    assert len([*Path("run/media").rglob("*.json")]) == len([*Path().rglob("*.json")]) == 3


@pytest.mark.slow
def test_tensorboard_gets_them():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = train(*ALGOS["ppo"], *PICTURES, "steps=24", "logger=tensorboard")
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    ((*_, step, values),) = (vars(each).values() for each in events.Histograms("debug/values"))
    assert (step, values.num, values.sum, values.max) == (24, 3, 24, 24)
    assert [(each.step, each.width, each.height) for each in events.Images("debug/picture")] == [
        (24, 7, 5)
    ]
