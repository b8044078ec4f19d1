"""`rlx diff`: what differs between two runs' records. It runs nothing of theirs."""

import difflib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlx.errors import DataError
from rlx.store.code import latest_code, read_code
from rlx.store.folder import RunFolder
from rlx.util.config_keys import Setting, differing, flat, setting_of

Differences = dict[str, list[str | None]]
"""For each name that differs, its value in each run, or None where a run has none."""
SCORES = ("return_mean", "return_std", "wins", "draws", "losses", "value")
UNCOMMITTED = "uncommitted.diff"


def diff_runs(one: str | Path, other: str | Path) -> dict[str, Any]:
    """`config`, `code`, `versions` and `score` are `Differences`, and `files` has unified diffs."""
    folders = [RunFolder(one), RunFolder(other)]
    readers = {"config": _config, "code": _code, "versions": _versions, "score": _score}
    found = {name: _differences(read, folders) for name, read in readers.items()}
    return {"runs": [str(folder.path) for folder in folders], **found, "files": _files(folders)}


def _differences(read: Callable[[RunFolder], Setting], folders: list[RunFolder]) -> Differences:
    values = []
    for folder in folders:
        try:
            values.append(read(folder))
        except (LookupError, TypeError, AttributeError) as error:
            raise DataError(
                f"{folder.path} has a record that is not as rlx writes one ({error!r})."
            ) from None
    return {key: [each.get(key) for each in values] for key in differing(values)}


def _config(folder: RunFolder) -> Setting:
    if folder.sweep.exists():
        raise DataError(f"{folder.path} is a sweep. Name the folder of one of its jobs.")
    is_waiting = folder.job.exists() and not folder.config.exists()
    config = folder.read_job()["config"] if is_waiting else folder.read_config()
    return flat(config) | setting_of(config)  # which adds the order of the wrappers


def _code(folder: RunFolder) -> Setting:
    def of(start: dict[str, Any]) -> dict[str, Any]:
        git, dataset = start.get("git") or {}, start.get("dataset") or {}
        hashes = {"code hash": start.get("code"), "git commit": git.get("commit")}
        hashes["dataset hash"] = dataset.get("hash")
        short = {name: value and value[:12] for name, value in hashes.items()}
        return short | {"uncommitted changes": git.get("dirty")}

    return _over_starts(folder, of)


def _versions(folder: RunFolder) -> Setting:
    def of(start: dict[str, Any]) -> dict[str, Any]:
        system = {key: start.get(key) for key in ("python", "os", "accelerator")}
        cpu = {key: start.get("cpu", {}).get(key) for key in ("model", "instructions")}
        return system | {"cpu": cpu, **start.get("packages", {})}

    return _over_starts(folder, of)


def _over_starts(folder: RunFolder, of: Callable[[dict[str, Any]], dict[str, Any]]) -> Setting:
    """A value that changed at a resume is given as "FIRST, then LATER"."""
    system = folder.read_record(folder.system) or {}
    starts = [flat(of(start)) for start in (system, *system.get("resumes", ()))]
    values: dict[str, list[str]] = {}
    for key, value in (pair for start in starts for pair in start.items()):
        if value != "null" and values.setdefault(key, [])[-1:] != [value]:
            values[key].append(value)
    return {key: ", then ".join(own) for key, own in values.items()}


def _score(folder: RunFolder) -> Setting:
    result = folder.read_result()
    score = {"state": folder.status(result), "steps": f"{result['steps']:,}"}
    parts = {key: result.get(key) or {} for key in ("eval", "evals", "offline")}
    for key, value in flat(parts).items():
        if (key.rpartition(".")[2] in SCORES and ".sides." not in key) or ".info." in key:
            score[key] = value
    rest = {key: result.get(key) for key in ("stopped_by", "exact", "error")}
    rest["tasks"] = {
        key: (result.get("tasks") or {}).get(key) for key in ("forgetting", "zero_shot")
    }
    rest["fingerprint"] = result.get("fingerprint") and result["fingerprint"][:16]
    return score | {key: value for key, value in flat(rest).items() if value != "null"}


def _files(folders: list[RunFolder]) -> dict[str, list[str]]:
    """Of the user's modules as the runs last had them, and of their uncommitted changes."""
    sources = [dict(read_code(latest_code(folder.path)).sources) for folder in folders]
    for folder, own in zip(folders, sources, strict=True):
        if (path := latest_code(folder.path) / UNCOMMITTED).is_file():
            own[UNCOMMITTED] = path.read_bytes()
    files = {}
    for name in sorted({*sources[0], *sources[1]}):
        old, new = (own.get(name, b"").decode(errors="replace").splitlines() for own in sources)
        if lines := list(difflib.unified_diff(old, new, f"A/{name}", f"B/{name}", lineterm="")):
            files[name] = lines
    return files
