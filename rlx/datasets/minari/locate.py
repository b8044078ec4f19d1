"""From a Minari id or a folder to the dataset's files, downloading them if need be."""

import os
import re
from pathlib import Path

from minari.dataset.minari_dataset import DATASET_ID_RE
from minari.storage import get_dataset_path
from minari.storage.remotes import DEFAULT_REMOTE

from rlx.datasets.minari.download import download
from rlx.errors import ConfigError, DataError, nearest
from rlx.util.files import build_once
from rlx.util.progress import notice

# Wider than Minari's rule, so that any dataset that is on the disk opens.
MINARI_ID = re.compile(r"(\w[\w.-]*/)*\w[\w.-]*-v\d+")
REMOTE_ID = re.compile(r"(?P<remote>hf://(?P<owner>\w[\w.-]*))/(?P<id>.+)")
ANOTHER_FOLDER = "Set MINARI_DATASETS_PATH to a folder that can."


def require_valid_id(dataset_id: str) -> None:
    """For a new dataset. One id that Minari cannot parse stops it from listing any dataset."""
    if not (DATASET_ID_RE.fullmatch(dataset_id) and MINARI_ID.fullmatch(dataset_id)):
        raise ConfigError(
            f"{dataset_id!r} is not a Minari id. Write NAME-v0 or GROUP/NAME-v0, as in "
            "mine/plant-v0, with letters, digits, _ and - only, and at least two of them in GROUP."
        )
    # Minari takes any folder that holds `data` for a dataset, and looks no deeper.
    for group in dataset_id.split("/")[:-1]:
        if group.lower() == "data" or re.search(r"-v\d+$", group):
            raise ConfigError(
                f"Minari would take the group {group!r} of {dataset_id} for part of a dataset. "
                "Choose another group, as in mine/plant-v0."
            )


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
            owner = named["owner"].replace(".", "--")  # Minari's ids have no dots
            local_id = dataset_id if remote == DEFAULT_REMOTE else f"{owner}/{dataset_id}"
        if not (folder := minari_folder(local_id)).exists():
            _download(dataset_id, remote, folder)
    for candidate in (folder / "data", folder):
        if (candidate / "metadata.json").is_file():
            return candidate.resolve()
    raise DataError(f"{folder} is not a Minari dataset: it has no data/metadata.json.")


def _download(dataset_id: str, remote: str | None, folder: Path) -> None:
    notice(f"Downloading {dataset_id} with Minari.")
    with build_once(folder, ANOTHER_FOLDER) as scratch:
        try:
            if scratch is not None:
                download(dataset_id, remote, scratch)
        except Exception as error:  # Minari and its clients have no common kind
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            raise DataError(
                f"{dataset_id} is not on this machine, and Minari could not download it "
                f"({reason}). Put its files in {folder / 'data'}, or give its folder as "
                f"dataset.id.{_local_alternative(dataset_id)}"
            ) from None


def _local_alternative(dataset_id: str) -> str:
    home = get_dataset_path()
    local = [path.parents[1].relative_to(home) for path in home.rglob("data/metadata.json")]
    others = [path.as_posix() for path in local if MINARI_ID.fullmatch(path.as_posix())]
    return f" Of the datasets that are here: {nearest(dataset_id, others)}" if others else ""
