import shutil
from pathlib import Path

import pytest
import torch
import yaml

from rlx.networks.encoders import Auto
from rlx.networks.inputs import Cnn
from rlx.spec import Binary, Bounded, Unbounded

from helpers import ALGOS, REPOSITORY, train

GRIDS = {
    "MiniGrid": (Bounded(0, 255, (7, 7, 3), torch.uint8), 3),
    "MiniGrid, stacked": (Bounded(0, 255, (4, 7, 7, 3), torch.uint8), 12),
    "MinAtar": (Binary((10, 10, 4), torch.bool), 4),
    "MinAtar's Seaquest": (Binary((10, 10, 10), torch.bool), 10),
    "occupancy, channels first": (Unbounded((4, 11, 11)), 4),
}


@pytest.mark.parametrize("name", GRIDS)
def test_a_grid_gets_convolutions_over_its_cells(name):
    spec, channels = GRIDS[name]
    encoder = Auto([8], grid_channels=[5, 6]).encoder(spec)
    assert encoder.inputs.leaves[0].convolutions[0].weight.shape == (5, channels, 3, 3)
    assert encoder(spec.rand([2, 3])).shape == (2, 3, 8)
    assert not isinstance(Auto(grid_channels=[]).encoder(spec).inputs.leaves[0], Cnn)


@pytest.mark.parametrize("spec", [Unbounded((4, 5, 5)), Binary((3, 3, 2)), Unbounded((10, 10))])
def test_a_table_stays_flat(spec):
    assert not isinstance(Auto().encoder(spec).inputs.leaves[0], Cnn)


def test_a_run_that_starts_from_a_released_one_keeps_its_network():
    source = shutil.copytree(REPOSITORY / "tests/format_1/runs/dqn", "source")
    stored = yaml.safe_load(Path("source/config.yaml").read_text())
    keys = [f"env.id={stored['env']['id']}", f"network.hidden={stored['network']['hidden']}"]
    run = train(
        *ALGOS["dqn"],
        *keys,
        f"wrapper.stack={stored['wrapper']['stack']}",
        f"init_from={source}",
        "steps=4",
    )
    assert yaml.safe_load((run / "config.yaml").read_text())["network"]["grid_channels"] == []
