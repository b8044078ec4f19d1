"""Reading Diffusion Policy's Zarr: arrays in `data`, and `meta/episode_ends`."""

import zipfile
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rlx.datasets.logs.arrays import read_arrays
from rlx.datasets.logs.frames import Size, is_frame, with_frames_resized
from rlx.datasets.logs.log import Log
from rlx.datasets.logs.roles import USUAL, Names
from rlx.errors import ConfigError, DataError, install_hint
from rlx.util.progress import notice

ENDS, MARKERS = "meta/episode_ends", (".zgroup", "zarr.json")


def is_zarr(path: Path) -> bool:
    if path.is_file():
        return path.name.lower().endswith(".zarr.zip")
    return path.suffix.lower() == ".zarr" or any((path / name).is_file() for name in MARKERS)


def read_zarr(path: Path, given: Names, folder: Path, size: Size | None) -> list[Log]:
    if find_spec("zarr") is None:
        raise ConfigError(f"{path} needs Zarr. {install_hint('zarr')}")
    import zarr

    with ExitStack() as stack:
        store = stack.enter_context(zarr.storage.ZipStore(path)) if path.is_file() else path
        members = dict(
            zarr.open_group(store, mode="r", path=_inner_folder(path)).members(max_depth=None)
        )
        found = {name: x for name, x in sorted(members.items()) if isinstance(x, zarr.Array)}
        if ENDS not in found:
            raise DataError(f"{path} has no {ENDS}, as Diffusion Policy's replay buffers do.")
        steps = {n.removeprefix("data/"): x for n, x in found.items() if n.startswith("data/")}
        given = {field: [n.removeprefix("data/") for n in own] for field, own in given.items()}
        given = {("episode",): [ENDS]} | _observed(list(steps), given) | given
        arrays = {name: with_frames_resized(x, size, to_bytes=True) for name, x in steps.items()}
        try:
            log = read_arrays(str(path), arrays | {ENDS: found[ENDS]}, given, folder, False)
        except RuntimeError as error:  # from a codec
            raise DataError(f"{path} is damaged: {error}") from None
        for field, names in log.names.items():
            for name in names:
                array = steps.get(name, found[ENDS])
                may_be_blank = field[0] not in ("action", "episode") and not is_frame(
                    array.shape[1:]
                )
                _require_chunks(f"In {path}, {name}", array, may_be_blank)
    log.is_demonstration = True
    return [log]


def _inner_folder(path: Path) -> str:
    """A zip file may hold the Zarr's folder, and not just its content."""
    if not path.is_file():
        return ""
    with zipfile.ZipFile(path) as archive:
        parts = [name.rpartition("/") for name in archive.namelist()]
    return min((folder for folder, _, name in parts if name in MARKERS), key=len, default="")


def _require_chunks(place: str, array: Any, may_be_blank: bool) -> None:
    """Zarr reads a lost file as its fill value, and may write no file for a chunk of only that."""
    if lacking := array.nchunks - array.nchunks_initialized:
        fault = f"{place} lacks {lacking:,} of its {array.nchunks:,} files"
        fault += f", which read as {array.fill_value}."
        if not may_be_blank:
            raise DataError(
                f"{fault} Is it complete? If those are its values, save it with Zarr's "
                "write_empty_chunks=True."
            )
        notice(f"{fault} That is right only if they were left out for holding nothing else.")


def _observed(names: list[str], given: Names) -> Names:
    """Unless the user has chosen, all that has no other role is observed."""
    if any(field[0] == "observation" for field in given):
        return {}
    taken = {name for role, usual in USUAL.items() if role != "observation" for name in usual}
    taken |= {name for own in given.values() for name in own} | {"timestamp", "timestamps"}
    rest = [name for name in names if not {name, name.partition("/")[0]} & taken]
    if len(rest) == 1:
        return {("observation",): rest}
    return {("observation", *name.split("/")): [name] for name in rest}
