"""Sorting runs into groups by their settings, and within each by env."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rlx.errors import ConfigError, nearest
from rlx.report.runs import Found
from rlx.util.config_keys import Setting, differing, labels, within

ENOUGH_SEEDS = 5
TASK = ("env.id", "dataset.id")


@dataclass(frozen=True)
class Group:
    label: str
    setting: Setting  # what its runs share
    runs: dict[str, list[Found]]  # by env


def grouped(runs: Sequence[Found], by: Sequence[str]) -> list[Group]:
    known = {key for run in runs for key in run.keys}
    by = [f"{key}.name" if f"{key}.name" in known else key for key in by]
    for key in by:
        if runs and not any(within(name, key) for name in known):
            raise ConfigError(f"No run has the key of --group-by {key}. {nearest(key, known)}")

    of_task = {*TASK, *_adopted_keys(runs)}
    members: dict[tuple[tuple[str, str], ...], list[Found]] = {}
    for run in runs:
        if by:
            keys = {key: value for key, value in run.keys.items() if within(key, *by)}
        else:
            keys = {key: value for key, value in run.setting.items() if key not in of_task}
        members.setdefault(tuple(sorted(keys.items())), []).append(run)

    order = {key: place for place, key in enumerate(dict.fromkeys(k for r in runs for k in r.keys))}
    named = labels([dict(sorted(keys, key=lambda pair: order[pair[0]])) for keys in members])
    groups = []
    for label, held in zip(named, members.values(), strict=True):
        by_env: dict[str, list[Found]] = {}
        for run in held:
            by_env.setdefault(_env_of(run, by), []).append(run)
        varying = differing([run.keys for run in held])
        shown = held[0].setting | {k: v for k, v in held[0].keys.items() if by and within(k, *by)}
        shared = {key: value for key, value in shown.items() if key not in varying}
        groups.append(Group(label or f"algo={held[0].keys.get('algo.name')}", shared, by_env))
    return groups


def doubts(groups: Sequence[Group]) -> Iterator[str]:
    """Reasons to trust the comparison less."""
    cells = [(group, env, runs) for group in groups for env, runs in group.runs.items()]
    if few := [
        f"{g.label} on {env} ({n})" for g, env, r in cells if (n := _seeds(r)) < ENOUGH_SEEDS
    ]:
        yield (
            f"Too few seeds: with fewer than {ENOUGH_SEEDS}, intervals come out too narrow. "
            f"{_some(few)}."
        )
    for group, env, runs in cells:
        counts = Counter(run.keys["seed"] for run in runs)
        if twice := [run for run in runs if counts[run.keys["seed"]] > 1]:
            listed = _some([f"seed {run.keys['seed']} in {run.folder}" for run in twice])
            yield f"A seed is counted twice in {group.label} on {env}: {listed}."
        if mixed := differing([run.setting for run in runs]):
            yield f"{group.label} on {env} pools runs that differ in {_some(mixed)}."
    for group in groups:
        if len(codes := sorted({run.code for runs in group.runs.values() for run in runs})) > 1:
            yield f"The runs of {group.label} come from different code: {_some(codes)}."


def _adopted_keys(runs: Sequence[Found]) -> set[str]:
    """The env's arguments, where they follow from the dataset and nobody has varied them."""
    tasks: dict[str, list[Setting]] = {}
    for run in runs:
        tasks.setdefault(_env_of(run, ()), []).append(run.setting)
    adopting = (run.setting for run in runs if run.setting.get("env.name") == "dataset")
    keys = {
        k for setting in adopting for k in setting if within(k, "env.kwargs", "env.pooled_frames")
    }
    return keys and keys - {key for settings in tasks.values() for key in differing(settings)}


def _env_of(run: Found, by: Sequence[str]) -> str:
    env, dataset = (run.keys.get(key, "null") for key in TASK)
    dataset = dataset.strip("[]").replace('"', "")  # of a list of ids
    if dataset == "null" or (by and within("dataset.id", *by)):
        return "no env" if env == "null" else env
    return dataset if env == "null" else f"{env} ({dataset})"


def _seeds(runs: Sequence[Found]) -> int:
    return len({run.keys["seed"] for run in runs})


def _some(names: Sequence[str], most: int = 6) -> str:
    return "; ".join(names[:most]) + (f"; and {len(names) - most} more" * (len(names) > most))
