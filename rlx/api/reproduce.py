"""`rlx reproduce`: training a run again, and comparing the two."""

from pathlib import Path
from typing import Any

from rlx.api.build import plan_for
from rlx.api.resume import fall_back_if_absent
from rlx.config.stored import stored_config
from rlx.config.validate import check_values
from rlx.errors import ConfigError, DataError
from rlx.reproducibility import system
from rlx.run.run import Occasion, Run
from rlx.store.checkpoints import Checkpoints
from rlx.store.folder import RunFolder, unique_name
from rlx.store.metrics import read_rows
from rlx.store.tensor_files import fingerprint
from rlx.util.config_keys import differing, flat, within

ABSENT = "absent"


def repeat(run: str | Path, out: str | Path | None, trust: bool, step: int | None = None) -> Run:
    """The run again, up to `step`. It has no logger, which would count its seed twice."""
    folder, new = RunFolder(run), RunFolder(out or Path("outputs", unique_name()))
    folder.read_config()
    if step is not None:
        Checkpoints(folder.checkpoints).chosen(step)
    elif (status := folder.read_result()["status"]) != "finished":
        raise ConfigError(f"{folder.path} is {status}, not finished. Use `rlx resume` first.")
    if folder.read_record(folder.system) is None:
        raise DataError(f"{folder.path} has no system.json to compare with.")
    read_rows(folder.metrics)  # what cannot be compared is refused before training
    new.require_unused()
    config: dict[str, Any] = stored_config(folder, trust) | {"logger": {"name": "none"}}
    config["steps"] = step or config["steps"]
    # The clock will not be the same, and a rule that came with a resume did not hold before it.
    if config["stop"]["minutes"] is not None or _was_changed(folder, "stop"):
        config["steps"] = step or folder.read_result()["steps"]
        config["stop"] = config["stop"] | dict.fromkeys(("above", "below", "patience", "minutes"))
    fall_back_if_absent(config["device"])
    return Run(
        plan_for(check_values(config), new.path, folder.path), new, Occasion(own=folder.is_own())
    )


def system_differences(original: RunFolder, repeated: RunFolder) -> list[str]:
    before, after = (_system(folder) for folder in (original, repeated))
    found = system.differences(before, after, every=True)
    devices = [flat({"device": f.read_config()["device"]}) for f in (original, repeated)]
    return found + [
        f"{key} was {devices[0][key]} and is now {devices[1][key]}" for key in differing(devices)
    ]


def difference_at(step: int, original: RunFolder, repeated: RunFolder) -> str | None:
    was, now = (Checkpoints(each.checkpoints).chosen(step) for each in (original, repeated))
    same = fingerprint(was["policy"]) == fingerprint(now["policy"])
    return None if same else f"the policy differs at step {step}"


def first_difference(original: RunFolder, repeated: RunFolder) -> str | None:
    # A resume that changed how to evaluate has left earlier scores that the config does not give.
    last = original.read_result()["steps"] if _was_changed(original, "eval") else 0
    before, after = _values(original, last), _values(repeated, last)
    for step, name in sorted({**before, **after}, key=lambda place: place[0]):
        was, now = (values.get((step, name), ABSENT) for values in (before, after))
        if was != now:
            return f"first differs at step {step}, in {name}: it was {was} and is now {now}"
    return None


def _system(folder: RunFolder) -> dict[str, Any]:
    return folder.read_record(folder.system) or {}


def _was_changed(folder: RunFolder, section: str) -> bool:
    resumes = _system(folder).get("resumes", [])
    return any(within(key, section) for resume in resumes for key in resume.get("changed", []))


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
