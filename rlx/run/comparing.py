"""Comparing a run with its repetition."""

from typing import Any

from rlx.reproducibility import system
from rlx.run.folder import RunFolder
from rlx.run.metrics import read_rows
from rlx.settings import differing, flat, within

ABSENT = "absent"


def system_differences(original: RunFolder, repeated: RunFolder) -> list[str]:
    before, after = (_system(folder) for folder in (original, repeated))
    found = system.differences(before, after, every=True)
    devices = [flat({"device": f.read_config()["device"]}) for f in (original, repeated)]
    return found + [
        f"{key} was {devices[0][key]} and is now {devices[1][key]}" for key in differing(devices)
    ]


def first_difference(original: RunFolder, repeated: RunFolder) -> str | None:
    resumes = _system(original).get("resumes", [])
    changed = [key for resume in resumes for key in resume.get("changed", [])]
    # A resume that changed how to evaluate has left earlier scores that the config does not give.
    last = original.read_result()["steps"] if any(within(k, "eval") for k in changed) else 0
    before, after = _values(original, last), _values(repeated, last)
    for step, name in sorted({**before, **after}, key=lambda place: place[0]):
        was, now = (values.get((step, name), ABSENT) for values in (before, after))
        if was != now:
            return f"first differs at step {step}, in {name}: it was {was} and is now {now}"
    return None


def _system(folder: RunFolder) -> dict[str, Any]:
    return folder.read_record(folder.system) or {}


def _values(folder: RunFolder, evaluations_from: int) -> dict[tuple[int, str], Any]:
    result = folder.read_result()
    metrics = {
        (row["step"], name): value
        for row in read_rows(folder.metrics)
        for name, value in row.items()
        if not name.startswith(("time/", "eval/") if row["step"] < evaluations_from else "time/")
        and name != "step"
    }
    return metrics | {(result["steps"], name): result[name] for name in ("fingerprint", "eval")}
