"""A Minari dataset on disk, checked as it is read."""

import dataclasses
import hashlib
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from minari.serialization import deserialize_space
from PIL import Image

from rlx.batch import EpisodeBatch
from rlx.batch.checks import FLAG
from rlx.datasets.minari.formats import READERS
from rlx.datasets.minari.locate import locate
from rlx.errors import DataError, mismatch
from rlx.spec import EnvSpec, Spec, from_space, tree
from rlx.spec.leaves import TensorSpec, check_finite
from rlx.spec.tree import Array, Leaves
from rlx.util.files import cache_folder, checksum, read_json

SOURCE = "the dataset's space"
# Recorded wrappers that change nothing that a policy sees.
HARMLESS_WRAPPERS = {"RecordEpisodeStatistics", "RecordVideo", "OrderEnforcing", "DataCollector"}


class JpegFrames:
    """Frames that are decoded and checked one at a time, since a raw game can take gigabytes."""

    def __init__(self, encoded: list[Any], leaf: TensorSpec, name: str) -> None:
        self._encoded, self._leaf, self._name = encoded, leaf, name

    def __len__(self) -> int:
        return len(self._encoded)

    def __getitem__(self, index: int) -> Array:
        frame = np.array(Image.open(io.BytesIO(self._encoded[index]), formats=["JPEG"]))
        return self._leaf.conform(frame, (), f"frame {index} of {self._name}", SOURCE)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        row = np.dtype((self._leaf.numpy_dtype, tuple(self._leaf.shape)))
        return np.fromiter(map(self.__getitem__, range(len(self))), row, len(self))


@dataclasses.dataclass(frozen=True)
class Episode:
    """T steps. Observations have T + 1 rows, and JPEG frames are still encoded."""

    observations: dict[tree.Path, Array | JpegFrames]
    actions: Leaves
    rewards: Array
    terminated: Array
    truncated: Array
    info: dict[str, Any] = dataclasses.field(default_factory=dict)
    episode_info: dict[str, Any] = dataclasses.field(default_factory=dict)


class StoredDataset:
    def __init__(self, id_or_folder: str | os.PathLike[str]) -> None:
        self.name, self.folder = os.fspath(id_or_folder), locate(id_or_folder)
        self.metadata = read_json(self.folder / "metadata.json")
        with self.blamed("its metadata.json"):
            for key in ("observation_space", "action_space", "total_episodes"):
                if key not in self.metadata:
                    raise DataError(f"{key} is missing")
            observations = self.metadata["observation_space"]
            described = json.loads(observations) if isinstance(observations, str) else observations
            self.observation_space = deserialize_space(_with_text_for_unknown(described))
            self.key_order = _recorded_order(described)
            self.action_space = deserialize_space(self.metadata["action_space"])
            self.spec = EnvSpec(from_space(self.observation_space), from_space(self.action_space))
            self.has_rewards = self.metadata.get("rlx_has_rewards", True)
            self.size = int(self.metadata["total_episodes"])
            if (format := self.metadata.get("data_format", "hdf5")) not in READERS:
                raise DataError(f"the format {format!r} is not one of {', '.join(READERS)}")
        if self.size < 1:
            raise DataError(f"The dataset {self.name} has no episodes.")
        self._reader = READERS[format](
            self.folder, self.observation_space, self.action_space, format
        )

    @contextmanager
    def blamed(self, part: str) -> Iterator[None]:
        """Turns what a library raises on a broken file into an error that names the place."""
        try:
            yield
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            AssertionError,
        ) as error:
            reason = error if isinstance(error, DataError) else f"it cannot be read ({error})"
            raise DataError(f"In the dataset {self.name}, {part}: {reason}") from error

    def recorded_env(self) -> dict[str, Any] | None:
        """The id and plain arguments of the env to evaluate in, if the metadata names one."""
        text = self.metadata.get("eval_env_spec") or self.metadata.get("env_spec")
        if not text:
            return None
        with self.blamed("the env in its metadata.json"):
            record = json.loads(text)
            kwargs = {k: v for k, v in (record.get("kwargs") or {}).items() if k != "render_mode"}
            pooled_frames = max(int(self.metadata.get("rlx_pooled_frames", 1)), 1)
            action_repeat = max(int(self.metadata.get("rlx_action_repeat", 1)), 1)
            if (limit := record.get("max_episode_steps")) is not None:
                # The record has frames.
                kwargs["max_episode_steps"] = -(-limit // (pooled_frames * action_repeat))
            elif "max_episode_steps" in record and _has_time_limit(record["id"]):
                kwargs["max_episode_steps"] = -1  # the recording had it taken off
            assigned = dict(self.metadata.get("rlx_set_values", {}))
            # A run's config is instantiated on resume, so this key would name code to call.
            if '"_target_"' in json.dumps([kwargs, assigned]):
                raise DataError("its arguments hold a _target_")
            wrappers = [str(wrapper["name"]) for wrapper in record.get("additional_wrappers") or ()]
            wrappers += self.metadata.get("rlx_ending_wrappers", ())
            seed = self.metadata.get("rlx_layout_seed")
            return {
                "id": str(record["id"]),
                "kwargs": kwargs,
                "set": assigned,
                # Keys that the recording had, but whose values the dataset does not hold.
                "withheld": [
                    *(f"set.{p}" for p in self.metadata.get("rlx_set", ()) if p not in assigned),
                    *(f"kwargs.{key}" for key in self.metadata.get("rlx_secret_kwargs", ())),
                ],
                "wrappers": [name for name in wrappers if name not in HARMLESS_WRAPPERS],
                "pooled_frames": pooled_frames,
                "action_repeat": action_repeat,
                "pixels": int(self.metadata.get("rlx_pixels") or 0) or None,
                "keep_state": bool(self.metadata.get("rlx_keep_state")),
                "fire_reset": bool(self.metadata.get("rlx_fire_reset")),
            } | ({"layout_seed": int(seed)} if seed is not None else {})

    def reference_scores(self) -> tuple[float, float] | None:
        """The returns that count as 0 and as 100."""
        match self.metadata.get("ref_min_score"), self.metadata.get("ref_max_score"):
            case (int() | float() as low, int() | float() as high) if low < high:
                return low, high
        return None

    @cached_property
    def content_hash(self) -> str:
        """SHA-256 over the files, remembered for as long as none of them is touched."""
        files = sorted(
            (path.relative_to(self.folder).as_posix(), path)
            for path in self.folder.rglob("[!.]*")
            if path.is_file()
        )
        stamps = [(str(path), (s := path.stat()).st_size, s.st_ctime_ns) for _, path in files]
        memo = cache_folder() / "hashes" / hashlib.sha256(repr(stamps).encode()).hexdigest()
        with suppress(OSError):
            if memo.read_bytes()[:64] == memo.read_bytes()[64:] != b"":  # twice, against damage
                return memo.read_text()[:64]
        self._require_as_written()
        digest = hashlib.sha256()
        for name, path in files:
            with path.open("rb") as file:
                digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
        with suppress(OSError):  # a cache that cannot be written costs only time
            memo.parent.mkdir(parents=True, exist_ok=True)
            memo.write_text(2 * digest.hexdigest())
        return digest.hexdigest()

    def _require_as_written(self) -> None:
        """A file that rlx wrote has a checksum, which holds until Minari adds to the file."""
        match self.metadata.get("rlx_checksum"), self.folder / "main_data.hdf5":
            case [size, written], path if path.is_file() and path.stat().st_size == size:
                if checksum(path) != written:
                    raise DataError(
                        f"{path} is damaged: it has changed since rlx wrote it. Record it again, "
                        "or if you changed it, remove rlx_checksum from its metadata.json."
                    )

    def episode_return(self, number: int) -> float:
        with self.blamed(f"episode {number}"):
            rewards = self._reader.rewards(number)
            check_finite(rewards, "rewards", "what can be learnt from")
            return float(rewards.sum(dtype=np.float64))

    def episode(self, number: int, infos: bool = False) -> Episode:
        with self.blamed(f"episode {number}"):
            raw = self._reader.episode(number, infos)
            steps = len(raw.rewards)
            if steps == 0 or raw.rewards.size != steps:
                has = f"shape {raw.rewards.shape}"
                raise mismatch("rewards", has, "one number a step, and a step", "an episode")
            check_finite(raw.rewards, "rewards", "what can be learnt from")
            terminated, truncated = (
                FLAG.conform(getattr(raw, name).reshape(-1), (steps,), name, "the rewards")
                for name in ("terminations", "truncations")
            )
            if (early := np.flatnonzero((terminated | truncated)[:-1])).size:
                has = f"an end flag at step {early[0]}"
                raise mismatch("it", has, f"none before step {steps - 1}", "its length")
            truncated[-1] |= not terminated[-1]  # a recording that just stops is a timeout

            actions = _checked(self.spec.action, raw.actions, steps, "actions")
            return Episode(
                _checked(self.spec.observation, raw.observations, steps + 1, "observations"),
                {path: np.asarray(leaf) for path, leaf in actions.items()},
                raw.rewards.reshape(steps),
                terminated,
                truncated,
                *_aligned(raw.infos, steps, ()),
            )

    def batch(self, number: int) -> EpisodeBatch:
        episode = self.episode(number, infos=True)
        size = (len(episode.rewards),)
        with self.blamed(f"episode {number}"):
            seen = {path: np.asarray(leaf) for path, leaf in episode.observations.items()}
            return EpisodeBatch(
                self.spec,
                observation=tree.nest({path: leaf[:-1] for path, leaf in seen.items()}, size),
                action=tree.nest(episode.actions, size),
                reward=torch.from_numpy(episode.rewards),
                next_observation=tree.nest({path: leaf[1:] for path, leaf in seen.items()}, size),
                terminated=torch.from_numpy(episode.terminated),
                truncated=torch.from_numpy(episode.truncated),
                info=episode.info,
                lengths=size,
                episode_info=episode.episode_info,
            )


def read_episodes(id_or_folder: str | os.PathLike[str]) -> Iterator[EpisodeBatch]:
    """A Minari dataset's episodes as they are stored, each read and checked on demand."""
    dataset = StoredDataset(id_or_folder)
    return map(dataset.batch, range(dataset.size))


def _with_text_for_unknown(space: dict[str, Any]) -> dict[str, Any]:
    """A space that a package added to Minari, such as MiniGrid's mission, is stored as text."""
    if isinstance(parts := space.get("subspaces"), dict):
        return space | {"subspaces": {k: _with_text_for_unknown(v) for k, v in parts.items()}}
    if isinstance(parts, list):
        return space | {"subspaces": list(map(_with_text_for_unknown, parts))}
    known = space["type"] in deserialize_space.registry
    return space if known else {"type": "Text", "max_length": 1, "min_length": 0, "charset": "a"}


def _recorded_order(space: dict[str, Any]) -> list[list[str]]:
    """The path of every leaf. Minari stores a Dict's keys in order, but sorts them on reading."""
    if (parts := space.get("subspaces")) is None:
        return [[]]
    named = parts.items() if isinstance(parts, dict) else enumerate(parts)
    return [[str(key), *path] for key, part in named for path in _recorded_order(part)]


def _checked(
    spec: Spec, stored: dict[tree.Path, Any], rows: int, field: str
) -> dict[tree.Path, Any]:
    checked: dict[tree.Path, Any] = {}
    leaf: Any
    for path, leaf in spec.leaves():
        name, values = tree.leaf_name(field, path), stored[path]
        if len(values) != rows:
            steps = rows - (field == "observations")
            raise mismatch(name, f"{len(values)} rows", f"{rows} rows", f"its {steps} steps")
        if isinstance(values, list):
            checked[path] = JpegFrames(values, leaf, name)
        else:
            checked[path] = leaf.conform(values, (rows,), name, SOURCE)
            leaf.check_values(checked[path], name, SOURCE)
    return checked


def _aligned(
    infos: dict[str, Any], steps: int, path: tree.Path
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The infos of the steps, and those of the episode: the reset's, and any single values."""
    of_steps, of_episode = {}, {}
    for key, values in infos.items():
        if isinstance(values, dict):
            of_steps[key], of_episode[key] = _aligned(values, steps, (*path, key))
        elif values.ndim == 0:
            of_episode[key] = values[None]
        elif len(values) == steps + 1:
            of_steps[key], of_episode[key] = values[1:], values[:1]
        elif len(values) == steps:
            of_steps[key] = values
        else:
            name, wanted = tree.leaf_name("infos", (*path, key)), f"{steps} or {steps + 1} rows"
            raise mismatch(name, f"{len(values)} rows", wanted, f"its {steps} steps")
    return of_steps, of_episode


def _has_time_limit(id: str) -> bool:
    return id in gym.registry and gym.registry[id].max_episode_steps is not None
