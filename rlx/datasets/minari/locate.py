"""From a Minari id or a folder to the dataset's files, downloading them if need be."""

import os
import re
from pathlib import Path

from minari.storage import get_dataset_path
from minari.storage.remotes import DEFAULT_REMOTE

from rlx.datasets.minari.download import DownloadFailed, download
from rlx.errors import ConfigError, DataError, nearest
from rlx.util.files import build_once
from rlx.util.progress import notice

MINARI_ID = re.compile(r"(\w[\w.-]*/)*\w[\w.-]*-v\d+")
REMOTE_ID = re.compile(r"(?P<remote>hf://(?P<owner>\w[\w.-]*))/(?P<id>.+)")
ANOTHER_FOLDER = "Set MINARI_DATASETS_PATH to a folder that can."


def minari_folder(dataset_id: str) -> Path:
    if not MINARI_ID.fullmatch(dataset_id):
        raise DataError(
            f"{dataset_id!r} is neither a folder nor a Minari id such as group/name-v0."
        )
    try:
        return Path(get_dataset_path(dataset_id))
    except OSError as error:  # Minari makes its root folder
        raise ConfigError(f"{error.filename} cannot be written. {ANOTHER_FOLDER}") from None


def locate(id_or_folder: str | os.PathLike[str]) -> Path:
    """The folder that holds the dataset's `metadata.json`."""
    folder = Path(id_or_folder).expanduser()
    if not folder.is_dir():
        dataset_id = local_id = os.fspath(id_or_folder)
        remote = None
        if named := REMOTE_ID.fullmatch(dataset_id):
            remote, dataset_id = named["remote"], named["id"]
            # Under its owner's name, or it could pass for another dataset with the same id.
            local_id = dataset_id if remote == DEFAULT_REMOTE else f"{named['owner']}/{dataset_id}"
        if not (folder := minari_folder(local_id)).exists():
            _download(dataset_id, remote, folder)
    for candidate in (folder / "data", folder):
        if (candidate / "metadata.json").is_file():
            return candidate.resolve()
    raise DataError(f"{folder} is not a Minari dataset: it has no data/metadata.json.")


def _download(dataset_id: str, remote: str | None, folder: Path) -> None:
    notice(f"Downloading {dataset_id} with Minari.")
    try:
        with build_once(folder, ANOTHER_FOLDER) as scratch:
            if scratch is not None:
                download(dataset_id, remote, folder.with_name(f".{folder.name}.download"), scratch)
    except DownloadFailed as failure:
        home = get_dataset_path()
        local = [p.parents[1].relative_to(home) for p in home.rglob("data/metadata.json")]
        others = [path.as_posix() for path in local if MINARI_ID.fullmatch(path.as_posix())]
        raise DataError(
            f"{dataset_id} is not on this machine, and Minari could not download it ({failure}). "
            f"Put its files in {folder / 'data'}, or give its folder as dataset.id. Another try "
            "goes on from what has come so far."
            + (f" Of the datasets that are here: {nearest(dataset_id, others)}" if others else "")
        ) from None
