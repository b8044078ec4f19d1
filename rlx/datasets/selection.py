"""One or more datasets as a run's data, and the choice of episodes from them."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlx.datasets.minari.reader import StoredDataset
from rlx.errors import ConfigError, DataError
from rlx.spec.options import require_match

Choice = tuple[StoredDataset, int]


@dataclass(frozen=True)
class Selection:
    """The three apply in this order, each to what the one before has left."""

    min_return: float | None = None
    best_fraction: float | None = None
    episodes: int | None = None


class Collection:
    """The first dataset speaks for all on spaces and reference scores."""

    def __init__(self, datasets: Sequence[StoredDataset], selection: Selection) -> None:
        self.datasets, self.selection, self.first = datasets, selection, datasets[0]
        self.name = ", ".join(dataset.name for dataset in datasets)
        for other in datasets[1:]:
            try:
                require_match(
                    other.spec, self.first.spec, self.first.name, observation_bounds=False
                )
            except DataError as error:
                raise DataError(f"The dataset {other.name} does not fit: {error}") from None
            envs = [_env_id(dataset.recorded_env()) for dataset in (self.first, other)]
            if None not in envs and envs[0] != envs[1]:
                raise DataError(
                    f"The dataset {other.name} is of {envs[1]}, but {self.first.name} of {envs[0]}."
                )

    @property
    def content_hash(self) -> str:
        hashes = [dataset.content_hash for dataset in self.datasets]
        return (
            hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()
        )

    def without_rewards(self) -> list[str]:
        return [dataset.name for dataset in self.datasets if not dataset.has_rewards]

    def recorded_envs(self) -> list[dict[str, Any]]:
        return [env for dataset in self.datasets if (env := dataset.recorded_env()) is not None]

    def chosen(self) -> list[Choice]:
        """In the order in which they are stored."""
        every = [(dataset, n) for dataset in self.datasets for n in range(dataset.size)]
        kept, selection = np.arange(len(every)), self.selection
        if selection.min_return is not None or selection.best_fraction is not None:
            if lacking := self.without_rewards():
                raise ConfigError(f"{lacking[0]} has no rewards to choose its episodes by.")
            returns = np.array([dataset.episode_return(number) for dataset, number in every])
            if selection.min_return is not None:
                kept = kept[returns >= selection.min_return]
            if not kept.size:
                raise ConfigError(
                    f"dataset.min_return={selection.min_return} leaves no episode: the best "
                    f"return in {self.name} is {returns.max():g}."
                )
            if selection.best_fraction is not None:
                count = math.ceil(round(selection.best_fraction * len(kept), 9))
                kept = np.sort(kept[np.argsort(-returns[kept], kind="stable")[:count]])
        if selection.episodes is not None and selection.episodes > len(kept):
            raise ConfigError(
                f"dataset.episodes={selection.episodes} is more than the {len(kept)} that "
                f"{self.name} offers."
            )
        return [every[position] for position in kept[: selection.episodes]]


def _env_id(recorded: dict[str, Any] | None) -> str | None:
    return None if recorded is None else str(recorded["id"])
