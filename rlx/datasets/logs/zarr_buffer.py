"""Reading Diffusion Policy's Zarr: arrays in `data`, and `meta/episode_ends`."""

from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from rlx.datasets.logs.arrays import read_arrays
from rlx.datasets.logs.frames import Size, with_frames_resized
from rlx.datasets.logs.log import Log
from rlx.datasets.logs.roles import USUAL, Names
from rlx.errors import ConfigError, DataError, install_hint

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
        members = dict(zarr.open_group(store, mode="r").members(max_depth=None))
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
        for name in (name for own in log.names.values() for name in own):
            # Zarr would fill in zeros for a chunk whose file has gone.
            array = found.get(f"data/{name}", found[ENDS])
            if array.metadata.zarr_format == 2 and array.nchunks_initialized < array.nchunks:
                raise DataError(f"In {path}, {name} lacks some of its files. Is it complete?")
    log.is_demonstration = True
    return [log]


def _observed(names: list[str], given: Names) -> Names:
    """Unless the user has chosen, all that has no other role is observed."""
    if any(field[0] == "observation" for field in given):
        return {}
    taken = {name for role, usual in USUAL.items() if role != "observation" for name in usual}
    taken |= {name for own in given.values() for name in own}
    rest = [name for name in names if not {name, name.partition("/")[0]} & taken]
    if len(rest) == 1:
        return {("observation",): rest}
    return {("observation", *name.split("/")): [name] for name in rest}
