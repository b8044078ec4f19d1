"""The overrides that resumes gave a grid. They hold for every job, whenever it runs.

`sweep.json` lists them before any job gets them, and a job notes how many it has finished with.
"""

from collections.abc import Sequence
from typing import TypedDict

from rlx.store.folder import RunFolder
from rlx.sweep.job_file import overrides_and_steps
from rlx.sweep.overrides import key_of
from rlx.util.files import write_text

COUNT = ".changes"  # in a job's folder


class Change(TypedDict):
    overrides: list[str]
    spared: list[str]  # values that `--add` later gave the same keys; their jobs keep them


def merged(changes: Sequence[Change], own: Sequence[str]) -> list[str]:
    """The last override of each key, for a job that was made with the overrides `own`."""
    last: dict[str, str] = {}
    for change in changes:
        kept = {key_of(override) for override in change["spared"] if override in own}
        given = {key_of(each): each for each in change["overrides"] if key_of(each) not in kept}
        if given.get("logger", last.get("logger")) != last.get("logger"):  # it has other keys
            last = {key: each for key, each in last.items() if not key.startswith("logger.")}
        last = {key: each for key, each in last.items() if key not in given} | given
    return list(last.values())


def pending(changes: Sequence[Change], job: RunFolder) -> list[str]:
    """What the job has yet to finish with. An earlier override would undo a resume of the job."""
    count = job.path / COUNT
    text = count.read_text() if changes and job.config.exists() and count.exists() else ""
    left = changes[int(text) if text.isdecimal() else 0 :]
    return merged(left, overrides_and_steps(job)[0]) if left else []


def note_finished(changes: Sequence[Change], job: RunFolder) -> None:
    if changes:
        write_text(job.path / COUNT, str(len(changes)))
