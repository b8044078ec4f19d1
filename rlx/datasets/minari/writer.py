"""Writing episodes as a dataset that Minari itself opens."""

import copy
import string
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import is_image_space

from rlx.datasets.minari.storage import add_checksum, new_storage
from rlx.envs.gym_values import leaves_of
from rlx.errors import ConfigError
from rlx.spec.spaces import SUPPORTED
from rlx.spec.tree import Array
from rlx.util.progress import notice

LONGEST_TEXT, LONGEST_SIDE = 10_000, 65_500


class PackedFrames:
    """A long game's frames, each kept as the bytes that changed, until Minari encodes them."""

    def __init__(self, first: Array) -> None:
        self._first = self._latest = first.copy()
        self._changes: list[tuple[Array, Array]] = []

    def append(self, frame: Array) -> None:
        changed = np.flatnonzero(frame != self._latest).astype(np.int32)
        self._changes.append((changed, frame.take(changed)))
        self._latest = frame.copy()

    def __iter__(self) -> Iterator[Array]:
        frame = self._first.copy()
        yield frame.copy()
        for changed, values in self._changes:
            frame.put(changed, values)
            yield frame.copy()


def recordable(space: gym.Space[Any], name: str = "observation") -> gym.Space[Any]:
    """The space as Minari can store it: one of strings, such as MiniGrid's mission, is Text."""
    if isinstance(space, gym.spaces.Dict):
        parts = [(key, recordable(part, f"{name}[{key!r}]")) for key, part in space.items()]
        return gym.spaces.Dict(parts, sort_keys=False)
    if isinstance(space, gym.spaces.Tuple):
        return gym.spaces.Tuple([recordable(part, f"{name}[{i}]") for i, part in enumerate(space)])
    if isinstance(space, SUPPORTED):
        return space
    if isinstance(copy.deepcopy(space).sample(), str):
        return gym.spaces.Text(LONGEST_TEXT, min_length=0, charset=string.printable)
    raise ConfigError(f"{name} is a {type(space).__name__}, which Minari cannot store.")


def stacked_values(space: gym.Space[Any], values: Sequence[Any]) -> Any:
    """Values of `space` with a row each, nested as Minari takes them."""
    if isinstance(space, gym.spaces.Dict):
        return {key: stacked_values(part, [v[key] for v in values]) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(stacked_values(part, [v[i] for v in values]) for i, part in enumerate(space))
    return list(values) if space.shape is None else np.array(values, space.dtype)


def write_dataset(
    folder: Path,
    env: gym.Env[Any, Any],
    episodes: Iterable[EpisodeBuffer],
    metadata: dict[str, Any],
    jpeg: bool,
    named: gym.Env[Any, Any] | None = None,
) -> None:
    """Each episode is encoded while the next is played. That may add rlx_ keys to `metadata`.

    `named` is the env to put on record, if that is one beneath `env`.
    """
    spaces = recordable(env.observation_space), recordable(env.action_space, "action")
    jpeg = jpeg and _fit_jpeg(spaces)
    storage = new_storage(folder, spaces, (named or env).spec, metadata, jpeg)
    with ThreadPoolExecutor(1) as writer:
        writing: Future[None] = writer.submit(lambda: None)
        for episode in episodes:
            writing.result()
            writing = writer.submit(storage.update_episodes, [episode])
        writing.result()
    storage.update_metadata({k: v for k, v in metadata.items() if k.startswith("rlx_")})
    add_checksum(storage, folder)


def _fit_jpeg(spaces: Sequence[gym.Space[Any]]) -> bool:
    """Minari encodes all images or none, and fails on those that are neither grey nor RGB."""
    for leaf in (leaf for space in spaces for leaf in leaves_of(space).values()):
        shape = leaf.shape or ()
        if is_image_space(leaf) and (shape[2:] not in ((), (3,)) or max(shape) > LONGEST_SIDE):
            notice(f"JPEG cannot hold images of shape {shape}, so all are stored without loss.")
            return False
    return True
