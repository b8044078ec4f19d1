import minari
import numpy as np
import pytest

import rlx
from rlx.datasets import read_episodes

from helpers import train

STEPS = {"observation": np.arange(4.0), "action": np.ones(3), "reward": np.ones(3)}


@pytest.fixture(autouse=True)
def own_datasets(monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def test_no_command_writes_a_dataset_that_minari_cannot_list(cli):
    np.savez("log.npz", **STEPS)
    commands = {"in": ("import", "log.npz"), "out": ("collect", train("steps=1"), "--episodes", 1)}
    for own, command in commands.items():
        for name in ("b/p1-v0", "lr0.1-v0", "a.b/p-v0", "p", "data/p-v0", "my/data/p-v0"):
            done = cli(*command, "--id", name)
            assert (done.status, name in done.err) == (2, True), done.err
        assert cli(*command, "--id", f"my/{own}-v0").status == 0
        assert cli(*command, "--id", f"my/{own}-v0/inner-v0").status == 2
    assert list(minari.list_local_datasets()) == ["my/in-v0", "my/out-v0"]


def test_a_dataset_with_an_odd_id_still_opens():
    folder = rlx.import_arrays("plain-v0", **STEPS)
    folder.rename(folder.with_name("lr0.1-v0"))
    assert len(next(read_episodes("lr0.1-v0"))) == 3
