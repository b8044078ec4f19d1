"""The `dataset` group."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval

from rlx.datasets.demos import record
from rlx.datasets.minari.locate import minari_folder
from rlx.datasets.minari.reader import StoredDataset
from rlx.datasets.selection import Collection, Selection
from rlx.errors import ConfigError
from rlx.ranges import Count
from rlx.util.progress import notice

# The datasets of shipped experiments that others publish.
TO_IMPORT = {
    "rlx/pusht/human-v0": "Its demonstrations are published with Diffusion Policy, as "
    "https://diffusion-policy.cs.columbia.edu/data/training/pusht.zip. Unpack that, and run: "
    "rlx import pusht/pusht_cchi_v7_replay.zarr --id rlx/pusht/human-v0 --env gym_pusht/PushT-v0"
}


class DatasetOption:
    """`dataset=none`, and what a run asks of the `dataset` group."""

    exists = False

    def open(self) -> Collection | None:
        return None


@dataclass(frozen=True)
class Minari(DatasetOption):
    exists = True
    id: str | list[str] | None
    min_return: float | None = None
    best_fraction: Annotated[float, Interval(gt=0, le=1)] | None = None
    episodes: Count | None = None

    def open(self) -> Collection:
        if not self.id:
            raise ConfigError("dataset=minari needs dataset.id: a Minari id or a dataset's folder.")
        stored = [
            self._stored(name) for name in ([self.id] if isinstance(self.id, str) else self.id)
        ]
        return Collection(stored, Selection(self.min_return, self.best_fraction, self.episodes))

    def _stored(self, name: str) -> StoredDataset:
        if name in TO_IMPORT and not minari_folder(name).exists():
            raise ConfigError(f"The dataset {name} is not on this machine. {TO_IMPORT[name]}")
        return StoredDataset(name)


class Demo(Minari):
    """Recorded here by a built-in player, the first time it is asked for."""

    def _stored(self, name: str) -> StoredDataset:
        record.record_once(name)
        dataset = StoredDataset(name)
        notice(f"{name} ({dataset.folder.parent}): {dataset.metadata.get('description')}")
        return dataset
