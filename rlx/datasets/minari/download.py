"""Downloading a dataset, with progress. What an interrupted download has fetched is kept."""

import os
import re
import select
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

from rlx.util.processes import start_module
from rlx.util.progress import Progress

SILENT_SECONDS = 45
SHOWN_FROM_BYTES = 100_000


class DownloadFailed(Exception):
    pass


def download(dataset_id: str, remote: str | None, root: Path, folder: Path) -> None:
    """Into the empty `folder`, by way of `root`, since Minari downloads in place."""
    (root / "partial").mkdir(parents=True, exist_ok=True)
    datasets = root / "datasets"
    shutil.rmtree(datasets, ignore_errors=True)  # Minari would take half a dataset for a whole one
    variables = {"MINARI_DATASETS_PATH": str(datasets), "HF_HUB_DISABLE_XET": "1"}
    variables |= {"HF_HUB_DISABLE_PROGRESS_BARS": "1"} | (
        {"MINARI_REMOTE": remote} if remote else {}
    )
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    arguments = dataset_id, str(root / "partial")
    with start_module(
        "rlx.datasets.minari.client", *arguments, **streams, variables=variables
    ) as process:
        try:
            _follow(process)
        finally:
            process.kill()
    if not (datasets / dataset_id).is_dir():
        raise DownloadFailed("it gave no files")
    for entry in (datasets / dataset_id).iterdir():
        entry.rename(folder / entry.name)
    shutil.rmtree(root)


def _follow(process: "subprocess.Popen[bytes]") -> None:
    assert process.stdout is not None
    output, shown, progress = b"", 0, None
    with ExitStack() as bars:
        # Silence counts from its first line, since importing may be slow too.
        while select.select([process.stdout], [], [], SILENT_SECONDS if output else None)[0]:
            if not (more := os.read(process.stdout.fileno(), 2**16)):
                break
            output = (output + more)[-(2**16) :]
            for done, total in re.findall(rb"^(\d+) (\d+)\n", more, re.MULTILINE):
                if (kilobytes := int(total) // 1000) > shown and int(total) >= SHOWN_FROM_BYTES:
                    bars.close()
                    shown = kilobytes
                    progress = bars.enter_context(
                        Progress("Downloading", shown, "kB", int(done) // 1000)
                    )
                if progress is not None and kilobytes == shown:
                    progress.update(int(done) // 1000)
        else:
            raise DownloadFailed(f"no answer in {SILENT_SECONDS} seconds")
        if status := process.wait():
            text = output.decode(errors="replace")
            errors = re.findall(r"^[\w.]+(?:Error|Exception|Timeout)\w*: .*", text, re.MULTILINE)
            raise DownloadFailed(errors[-1][:200] if errors else f"exit status {status}")
