"""A new dataset's folder and metadata."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import minari
from gymnasium.envs.registration import EnvSpec
from minari.dataset.minari_storage import MinariStorage

from rlx.util.files import checksum
from rlx.util.progress import notice
from rlx.util.secrets import holds_secret

DATA = Path("data", "main_data.hdf5")


def new_storage(
    folder: Path,
    spaces: tuple[gym.Space[Any], gym.Space[Any]],
    env: EnvSpec | None,
    metadata: dict[str, Any],
    jpeg: bool,
) -> MinariStorage:
    if env and (secret := [key for key, value in env.kwargs.items() if holds_secret(value)]):
        env = replace(env, kwargs={k: v for k, v in env.kwargs.items() if k not in secret})
        metadata = metadata | {"rlx_secret_kwargs": secret}
    storage = MinariStorage.new(folder / "data", *spaces, _as_text(env), jpeg_encoding=jpeg)
    storage.update_metadata({"minari_version": minari.__version__, **metadata})
    return storage


def add_checksum(storage: MinariStorage, folder: Path) -> None:
    data = folder / DATA
    storage.update_metadata({"rlx_checksum": [data.stat().st_size, checksum(data)]})


def _as_text(spec: EnvSpec | None) -> EnvSpec | None:
    """The env's record is JSON, so a class that was registered itself goes by its name."""
    if spec is None:
        return None
    if callable(make := spec.entry_point):
        name = getattr(make, "__qualname__", type(make).__qualname__)
        spec = replace(spec, entry_point=f"{make.__module__}:{name}")
    if callable(spec.vector_entry_point):
        spec = replace(spec, vector_entry_point=None)
    try:
        spec.to_json()
    except (TypeError, ValueError) as error:
        notice(f"The dataset names no env, since that of {spec.id} cannot be written: {error}")
        return None
    return spec
