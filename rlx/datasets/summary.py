"""`rlx inspect`: reading all of a dataset, and summing it up."""

from typing import Any

import numpy as np

from rlx.datasets.minari.reader import JpegFrames, StoredDataset
from rlx.spec.plain import to_plain
from rlx.util.progress import Progress


def describe(dataset: StoredDataset) -> dict[str, Any]:
    """Raises a `DataError` at the first fault."""
    returns, lengths, terminated = [], [], 0
    with Progress("Checking", dataset.size, "episodes") as progress:
        for number in range(dataset.size):
            episode = dataset.episode(number, infos=True)
            with dataset.blamed(f"episode {number}"):
                for frames in episode.observations.values():
                    if isinstance(frames, JpegFrames):
                        for index in range(len(frames)):
                            frames[index]  # decoding a frame checks it
            returns.append(float(episode.rewards.sum(dtype=np.float64)))
            lengths.append(len(episode.rewards))
            terminated += int(episode.terminated[-1])
            progress.update(number + 1)
    return {
        "id": dataset.name,
        "folder": str(dataset.folder),
        "description": dataset.metadata.get("description"),
        "bytes": sum(path.stat().st_size for path in dataset.folder.rglob("*") if path.is_file()),
        "hash": dataset.content_hash,
        "env": dataset.recorded_env(),
        "reference_scores": dataset.reference_scores(),
        "observation": to_plain(dataset.spec.observation),
        "action": to_plain(dataset.spec.action),
        "episodes": dataset.size,
        "steps": sum(lengths),
        "terminated": terminated,
        "has_rewards": dataset.has_rewards,
        "return": _spread(returns),
        "length": _spread(lengths),
        "returns": returns,
    }


def _spread(values: list[Any]) -> dict[str, float]:
    quantiles = np.quantile(values, [0, 0.25, 0.5, 0.75, 1]).tolist()
    named = dict(zip(("min", "q1", "median", "q3", "max"), quantiles, strict=True))
    return {"mean": float(np.mean(values)), "std": float(np.std(values)), **named}
