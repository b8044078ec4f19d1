import pytest
import torch

from rlx.networks import Auto
from rlx.networks.images import Nature
from rlx.spec import Binary, Bounded, Unbounded

from helpers import build, toy, train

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
    assert not isinstance(Auto(grid_channels=[]).encoder(spec).inputs.leaves[0], Nature)


@pytest.mark.parametrize("spec", [Unbounded((4, 5, 5)), Binary((3, 3, 2)), Unbounded((10, 10))])
def test_a_table_stays_flat(spec):
    assert not isinstance(Auto().encoder(spec).inputs.leaves[0], Nature)


def chosen(*keys):
    return build(*toy("Spaces", observation="cells"), *keys).config["network"]["grid_channels"]


def test_what_auto_chooses():
    flat = train(*toy("Spaces", observation="cells"), "network.grid_channels=[]", "steps=1")
    assert (chosen(), chosen(f"init_from={flat}")) == ([16], [])
    # As a run of the first release has it, so that a report takes both for one setting.
    assert chosen("env.kwargs.observation=vector") == []
