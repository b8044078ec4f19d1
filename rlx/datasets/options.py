"""The `dataset` group."""

from pathlib import Path
from typing import Any

from rlx.datasets import demos
from rlx.datasets.stored import StoredDataset
from rlx.errors import ConfigError
from rlx.progress import notice


class NoDataset:
    """No dataset: the run collects its own steps."""

    def __init__(self) -> None:
        self.chosen: dict[str, Any] = {}

    def open(self) -> StoredDataset | None:
        return None


class Minari(NoDataset):
    def __init__(self, id: str | None) -> None:
        super().__init__()
        if not id:
            raise ConfigError("dataset=minari needs dataset.id: a Minari id or a dataset's folder.")
        self.id = id

    def open(self) -> StoredDataset:
        dataset = StoredDataset(self.id)
        if (folder := Path(self.id).expanduser()).is_dir():
            self.chosen = {"id": str(folder.resolve())}  # so that a resume works from anywhere
        return dataset


class Demo(Minari):
    """Recorded here by a built-in player, the first time it is asked for."""

    def open(self) -> StoredDataset:
        demos.record_once(self.id)
        dataset = StoredDataset(self.id)
        notice(f"{self.id} ({dataset.folder.parent}): {dataset.metadata.get('description')}")
        return dataset
