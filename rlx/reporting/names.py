"""What figures and tables call envs, methods and metrics, and in which order they stand."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rlx.errors import ConfigError, nearest

METRICS = {
    "eval/return_mean": "return",
    "train/return": "training return",
    "eval/length_mean": "episode length",
}
ENV = re.compile(r"(?P<id>[\w.:/-]+)( \((?P<dataset>[\w./,-]+)\))?(?P<keys> \[.*\]|: .*)?")


@dataclass(frozen=True)
class Names:
    given: dict[str, str]  # by the user
    shortened: dict[str, str]

    def short(self, name: str) -> str:
        return self.given.get(name) or self.shortened.get(name, name)

    def full(self, name: str) -> str:
        return self.given.get(name, name)

    def ordered(self, names: Sequence[str]) -> list[str]:
        """Those that the user has named come first, in the user's order."""
        first = [name for name in self.given if name in names]
        return first + sorted(set(names) - set(first), key=lambda name: _natural(self.short(name)))


def names_for(
    envs: Sequence[str], groups: Sequence[str], others: Sequence[str], given: Mapping[str, str]
) -> Names:
    """`others` are metrics and titles. A key of `given` is a full name or a short one."""
    shortened = (
        _distinct(others, [_short_metric(name) for name in others])
        | _distinct(envs, *([_short_env(env, level) for env in envs] for level in (2, 1)))
        | _distinct(groups, [label.removeprefix("algo=") for label in groups])
    )
    known = {short: name for name, short in shortened.items()} | {name: name for name in shortened}
    renamed: dict[str, str] = {}
    for old, new in given.items():
        if old not in known:
            raise ConfigError(f"--name {old} is no env, method or metric. {nearest(old, known)}")
        if not isinstance(new, str) or not new.strip():
            raise ConfigError(f"--name {old} needs some text as its new name.")
        if (first := renamed.setdefault(known[old], new)) != new:
            raise ConfigError(f"--name calls {known[old]} both {first} and {new}. Leave one out.")
    names = Names(renamed, shortened)
    for kind in (envs, groups):
        for name, count in Counter(map(names.short, kind)).items():
            if count > 1:
                both = " and ".join(each for each in kind if names.short(each) == name)
                raise ConfigError(f"{both} would both be called {name}. To pool, use --group-by.")
    return names


def _distinct(names: Sequence[str], *choices: list[str]) -> dict[str, str]:
    """For each name, the first of its choices that no other name has."""
    chosen = {name: name for name in names}
    for choice in reversed(choices):
        counts = Counter(choice)
        for name, short in zip(names, choice, strict=True):
            if short and counts[short] == 1 and (short == name or short not in chosen.values()):
                chosen[name] = short
    return chosen


def _short_env(env: str, level: int) -> str:
    """Level 1 drops the module and the version, and level 2 the namespace too."""
    if not (parts := ENV.fullmatch(env)):
        return env
    name = _without_version(parts["id"].rpartition(":")[2])
    datasets = [_without_version(each) for each in (parts["dataset"] or "").split(",")]
    if level == 2:
        name = re.sub(r"^(\w+/|(\w+\.)+|MiniGrid-)(?=[A-Za-z])", "", name)
        datasets = [each.rpartition("/")[2] for each in datasets]
    keys = re.sub(r"^ \[(.*)\]$", r" (\1)", parts["keys"] or "").replace("env.kwargs.", "")
    return f"{name} {'+'.join(datasets)}".strip() + keys


def _without_version(name: str) -> str:
    return re.sub(r"[-_]v\d+$", "", name)


def _short_metric(metric: str) -> str:
    section, _, name = metric.partition("/")
    if metric in METRICS or section not in ("eval", "train"):
        return METRICS.get(metric, metric)
    words = name.replace("return_mean", "return").replace("_", " ")
    words = re.sub(r"^against/(.+)/(.+)", r"\2 against \1", words)
    return words if section == "eval" else f"training {words}"


def _natural(name: str) -> list[tuple[float, str]]:
    """So that 9 comes before 10, and 1e-05 before 0.001."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?(?:e-?[0-9]+)?)", name.lower())
    return [*((float(x), "") if n % 2 else (0, x) for n, x in enumerate(parts)), (-1, name)]
