"""From a Minari id or a folder to the dataset's files, downloading them if need be."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from minari.storage import get_dataset_path

from rlx.errors import DataError, nearest
from rlx.util.files import build_once
from rlx.util.progress import notice

MINARI_ID = re.compile(r"(\w[\w.-]*/)*\w[\w.-]*-v\d+")
# Minari's client waits on a silent server for ever.
FIRST_FILE_SECONDS = 25
DOWNLOAD = "import minari, sys; minari.download_dataset(sys.argv[1])"


def minari_folder(dataset_id: str) -> Path:
    if not MINARI_ID.fullmatch(dataset_id):
        raise DataError(
            f"{dataset_id!r} is neither a folder nor a Minari id such as group/name-v0."
        )
    return Path(get_dataset_path(dataset_id))


def locate(id_or_folder: str | os.PathLike[str]) -> Path:
    """The folder that holds the dataset's `metadata.json`."""
    given = Path(id_or_folder).expanduser()
    folder = given if given.is_dir() else minari_folder(os.fspath(id_or_folder))
    if not folder.exists():
        _download(os.fspath(id_or_folder), folder)
    for candidate in (folder / "data", folder):
        if (candidate / "metadata.json").is_file():
            return candidate.resolve()
    raise DataError(f"{folder} is not a Minari dataset: it has no data/metadata.json.")


def _download(dataset_id: str, folder: Path) -> None:
    notice(f"Downloading {dataset_id} with Minari.")
    with build_once(folder) as scratch:
        if scratch is None:
            return
        # Minari downloads in place, where a half-finished dataset would pass for a whole one.
        root = scratch / ".download"
        root.mkdir()
        if (failure := _run_minari(dataset_id, root)) is not None:
            home = get_dataset_path()
            local = [p.parents[1].relative_to(home) for p in home.rglob("data/metadata.json")]
            others = [path.as_posix() for path in local if MINARI_ID.fullmatch(path.as_posix())]
            raise DataError(
                f"{dataset_id} is not on this machine, and Minari could not download it "
                f"({failure}). Put its files in {folder / 'data'}, or give its folder as "
                "dataset.id."
                + (
                    f" Of the datasets that are here: {nearest(dataset_id, others)}"
                    if others
                    else ""
                )
            )
        for entry in (root / dataset_id).iterdir():
            entry.rename(scratch / entry.name)
        shutil.rmtree(root)


def _run_minari(dataset_id: str, root: Path) -> str | None:
    """Gives the reason if the download fails."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", DOWNLOAD, dataset_id],
            env=os.environ | {"MINARI_DATASETS_PATH": str(root)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        try:
            deadline = time.monotonic() + FIRST_FILE_SECONDS
            while process.poll() is None:
                if time.monotonic() > deadline and not any(root.iterdir()):
                    return f"no answer in {FIRST_FILE_SECONDS} seconds"
                time.sleep(0.1)
        finally:
            process.kill()
            process.wait()
        if process.returncode == 0 and (root / dataset_id).is_dir():
            return None
        output.seek(0)
        errors = re.findall(
            r"^[\w.]+(?:Error|Exception|Timeout)\w*: .*", output.read(), re.MULTILINE
        )
        return errors[-1][:200] if errors else f"exit status {process.returncode}"
