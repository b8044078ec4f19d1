"""The `dataset` group."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Interval

from rlx.datasets.demos import record
from rlx.datasets.minari.reader import StoredDataset
from rlx.datasets.selection import Collection, Selection
from rlx.errors import ConfigError
from rlx.ranges import Count
from rlx.util.progress import notice


class DatasetOption(ABC):
    """What a run asks of the `dataset` group. `chosen` holds its keys as they are recorded."""

    def __init__(self) -> None:
        self.chosen: dict[str, Any] = {}

    @abstractmethod
    def open(self) -> Collection | None: ...


class NoDataset(DatasetOption):
    """No dataset: the run collects its own steps."""

    def open(self) -> None:
        return None


class Minari(DatasetOption):
    def __init__(
        self,
        id: str | list[str] | None,
        min_return: float | None = None,
        best_fraction: Annotated[float, Interval(gt=0, le=1)] | None = None,
        episodes: Count | None = None,
    ) -> None:
        super().__init__()
        if not id:
            raise ConfigError("dataset=minari needs dataset.id: a Minari id or a dataset's folder.")
        self.ids = [id] if isinstance(id, str) else id
        self.selection = Selection(min_return, best_fraction, episodes)
        # Folders are recorded in full, so that a resume works from anywhere.
        full = [
            str(p.resolve()) if (p := Path(name).expanduser()).is_dir() else name
            for name in self.ids
        ]
        self.chosen = {"id": full[0] if isinstance(id, str) else full}

    def open(self) -> Collection:
        return Collection([self._stored(name) for name in self.ids], self.selection)

    def _stored(self, name: str) -> StoredDataset:
        return StoredDataset(name)


class Demo(Minari):
    """Recorded here by a built-in player, the first time it is asked for."""

    def _stored(self, name: str) -> StoredDataset:
        record.record_once(name)
        dataset = StoredDataset(name)
        notice(f"{name} ({dataset.folder.parent}): {dataset.metadata.get('description')}")
        return dataset
