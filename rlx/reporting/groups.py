"""Sorting runs into groups by their settings, and within each by env."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rlx.errors import ConfigError, nearest
from rlx.reporting.runs import Found
from rlx.reporting.seeds import with_seeds_named
from rlx.util.config_keys import Setting, differing, labels, within

ENOUGH_SEEDS = 5
TASK = ("env.id", "dataset.id")
CONTENT = "dataset.content"
VARIANT = ("env.kwargs", "env.layout_seed", CONTENT)  # with other values, it is another env
AGAINST = " [against "  # in the name of a game whose runs were scored against different opponents


@dataclass(frozen=True)
class Group:
    label: str
    setting: Setting  # what its runs share
    runs: dict[str, list[Found]]  # by env


def grouped(runs: Sequence[Found], by: Sequence[str], metrics: Sequence[str]) -> list[Group]:
    known = {key for run in runs for key in run.keys}
    by = [f"{key}.name" if f"{key}.name" in known else key for key in by]
    for key in by:
        if runs and not any(within(name, key) for name in known):
            raise ConfigError(f"No run has the key of --group-by {key}. {nearest(key, known)}")

    runs = with_seeds_named(_with_contents_named(runs))
    envs, of_task = _env_names(runs, by), {*TASK, *_adopted_keys(runs)}
    if any(metric.startswith("eval/") and "/against/" not in metric for metric in metrics):
        envs = _with_opponents_named(runs, envs)
    members: dict[tuple[tuple[str, str], ...], list[Found]] = {}
    for run in runs:
        if by:
            keys = {key: value for key, value in run.keys.items() if within(key, *by)}
        else:
            keys = {
                key: value
                for key, value in run.setting.items()
                if key not in of_task and not within(key, *VARIANT)
            } | ({"label": run.label} if run.label else {})
        members.setdefault(tuple(sorted(keys.items())), []).append(run)

    order = {key: place for place, key in enumerate(dict.fromkeys(k for r in runs for k in r.keys))}
    settings = [dict(sorted(keys, key=lambda pair: order[pair[0]])) for keys in members]
    named = _names(settings, [{run.label for run in held} for held in members.values()])
    groups = []
    for label, held in zip(named, members.values(), strict=True):
        by_env: dict[str, list[Found]] = {}
        for run in held:
            by_env.setdefault(envs[run.folder], []).append(run)
        varying = differing([run.keys for run in held])
        shown = held[0].setting | {k: v for k, v in held[0].keys.items() if by and within(k, *by)}
        shared = {key: value for key, value in shown.items() if key not in varying}
        groups.append(Group(label or f"algo={held[0].keys.get('algo.name')}", shared, by_env))
    return groups


def _with_contents_named(runs: Sequence[Found]) -> list[Found]:
    """Sets runs apart whose datasets have the same id and other content."""
    contents = {(run.keys.get("dataset.id"), run.data) for run in runs if run.data}
    counts = Counter(name for name, _ in contents)
    return [
        replace(run, setting=run.setting | {CONTENT: run.data[:8]})
        if run.data and counts[run.keys.get("dataset.id")] > 1
        else run
        for run in runs
    ]


def _names(settings: list[Setting], given: list[set[str | None]]) -> list[str]:
    """The `label` that a group's runs share, with keys where it does not tell groups apart."""
    own = [next(iter(each)) if len(each) == 1 else None for each in given]
    plain = [{key: value for key, value in each.items() if key != "label"} for each in settings]
    names = labels(plain)
    for label in filter(None, set(own)):
        alike = [number for number, each in enumerate(own) if each == label]
        for number, keys in zip(alike, labels([plain[n] for n in alike]), strict=True):
            names[number] = f"{label} ({keys})" if keys else label
    return names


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
    if apart := sorted({env.partition(AGAINST)[0] for _, env, _ in cells if AGAINST in env}):
        yield (
            f"Runs with different opponents are shown apart, in {_some(apart)}. To compare them, "
            "use --metric eval/against/random/return_mean or --cross-play."
        )
    if later := [str(run.folder) for _, _, runs in cells for run in runs if run.later_code]:
        yield f"These runs took later code than their sweep began with: {_some(later)}."
    for group in groups:
        if len(codes := sorted({run.code for runs in group.runs.values() for run in runs})) > 1:
            yield f"The runs of {group.label} come from different code: {_some(codes)}."


def _env_names(runs: Sequence[Found], by: Sequence[str]) -> dict[Path, str]:
    """Each run's env, with the arguments that set it apart from others of the same id."""
    names = {}
    for env, alike in _by_env(runs, by).items():
        keys = differing([run.setting for run in alike])
        keys = [key for key in keys if within(key, *VARIANT) and not (by and within(key, *by))]
        for run in alike:
            own = " ".join(f"{key}={run.setting[key]}" for key in keys if key in run.setting)
            names[run.folder] = f"{env} [{own}]" if own else env
    return names


def _with_opponents_named(runs: Sequence[Found], envs: dict[Path, str]) -> dict[Path, str]:
    """A game's score is over all of a run's opponents, so it compares only if they are the same."""
    opponents, kinds = {}, dict[str, set[str]]()
    for run in runs:
        others = run.setting.get("opponents.runs", "").strip("[]").replace('"', "")
        opponents[run.folder] = f"random,{others}".rstrip(",") if run.is_game else "nobody"
        kinds.setdefault(envs[run.folder], set()).add(opponents[run.folder])
    return {
        folder: f"{env}{AGAINST}{opponents[folder]}]" if len(kinds[env]) > 1 else env
        for folder, env in envs.items()
    }


def _by_env(runs: Sequence[Found], by: Sequence[str]) -> dict[str, list[Found]]:
    envs: dict[str, list[Found]] = {}
    for run in runs:
        envs.setdefault(_env_of(run, by), []).append(run)
    return envs


def _adopted_keys(runs: Sequence[Found]) -> set[str]:
    """Atari's frame pooling, where it follows from the dataset and nobody has varied it."""
    key = "env.pooled_frames"
    varied = any(
        len({run.setting.get(key) for run in own}) > 1 for own in _by_env(runs, ()).values()
    )
    return set() if varied else {key}


def _env_of(run: Found, by: Sequence[str]) -> str:
    env, dataset = (run.keys.get(key, "null") for key in TASK)
    if run.tasks is not None and not (by and within("tasks.order", *by)):
        ids = dict.fromkeys(run.keys.get(f"variants.{name}.id", env) for name in run.tasks.order)
        return f"{', '.join(ids) if len(ids) == 1 else 'Tasks'}: {', '.join(run.tasks.order)}"
    dataset = dataset.strip("[]").replace('"', "")  # of a list of ids
    if dataset == "null" or (by and within("dataset.id", *by)):
        return "no env" if env == "null" else env
    return dataset if env == "null" else f"{env} ({dataset})"


def _seeds(runs: Sequence[Found]) -> int:
    return len({run.keys["seed"] for run in runs})


def _some(names: Sequence[str], most: int = 6) -> str:
    return "; ".join(names[:most]) + (f"; and {len(names) - most} more" * (len(names) > most))
