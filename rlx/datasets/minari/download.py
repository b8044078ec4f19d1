"""Downloading a dataset with Minari, into a folder of the caller's choice."""

import io
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import minari

from rlx.util.processes import with_variables

SILENT_SECONDS = 10  # for each of the client's several tries


def download(dataset_id: str, remote: str | None, folder: Path) -> None:
    """Into the empty `folder`. Minari downloads in place, and takes half a dataset for a whole."""
    root = folder / ".minari"
    variables = {"MINARI_DATASETS_PATH": str(root)} | ({"MINARI_REMOTE": remote} if remote else {})
    # What Minari prints names the scratch folder. Its progress bars go to stderr.
    with with_variables(variables), _impatient_client(), redirect_stdout(io.StringIO()):
        minari.download_dataset(dataset_id)
    for entry in (root / dataset_id).iterdir():
        entry.rename(folder / entry.name)
    shutil.rmtree(root)


@contextmanager
def _impatient_client() -> Iterator[None]:
    """Hugging Face's client would wait for ever for a listing, and warn at each retry."""
    from huggingface_hub import get_session  # here, since only a download needs it

    def limit(request: Any) -> None:
        limits = request.extensions["timeout"]
        limits.update({phase: seconds or SILENT_SECONDS for phase, seconds in limits.items()})

    (hooks := get_session().event_hooks["request"]).append(limit)
    level = (logger := logging.getLogger("huggingface_hub")).level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        hooks.remove(limit)
        logger.setLevel(level)
