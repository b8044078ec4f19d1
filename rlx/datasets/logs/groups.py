"""Files with a group of arrays for each episode, such as `data/demo_0/actions`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rlx.datasets.logs.roles import USUAL, Names, fits, resolved
from rlx.errors import ConfigError

ACTIONS = USUAL["action"]


@dataclass(frozen=True)
class Groups:
    members: dict[str, list[str]]  # for each group, the names within it
    given: Names  # the user's map, as it reads within a group


def in_natural_order(names: Iterable[str]) -> list[str]:
    """With demo_2 before demo_10."""

    def key(name: str) -> list[str | int]:
        return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", name))]

    return sorted(names, key=key)


def episode_groups(names: Sequence[str], given: Names) -> Groups | None:
    """The groups that hold actions of their own, unless they are columns of the same steps."""
    patterns = [own[0] for field, own in given.items() if field[0] == "action" and own]
    patterns = patterns[:1] or [f"{usual}{end}" for end in ("", "/*") for usual in ACTIONS]
    if any("/" not in name and name.lower() in map(str.lower, patterns) for name in names):
        return None  # infos/actions beside actions is no episode
    members = next(filter(None, (_members(names, pattern) for pattern in patterns)), None)
    if not members or _shares_steps(names, given, members):
        return None
    first = next(iter(members))
    return Groups(members, {f: [_within(first, name) for name in own] for f, own in given.items()})


def _members(names: Sequence[str], pattern: str) -> dict[str, list[str]]:
    """`pattern` names the actions, in full as in data/demo_*/actions, or within their group."""
    wild = re.fullmatch(r"(.*\*[^/]*)/(.+)", pattern)
    head, tail = wild.groups() if wild else ("*", pattern)
    depth = tail.count("/") + 1
    found = [name.rsplit("/", depth)[0] for name in names if fits(name, f"{head}/{tail}")]
    # Numbered siblings count too, so that one without actions is named and not skipped.
    kinds, members = {_unnumbered(group) for group in found}, dict[str, list[str]]()
    for name in names:
        for slash in re.finditer("/", name):
            if _unnumbered(group := name[: slash.start()]) in kinds and fits(group, head):
                members.setdefault(group, []).append(name[slash.end() :])
                break
    return {group: members[group] for group in in_natural_order(members)}


def _unnumbered(group: str) -> str:
    return re.sub(r"\d+", "0", group)


def _shares_steps(names: Sequence[str], given: Names, members: dict[str, list[str]]) -> bool:
    """As arms/*/torque does beside a single array of rewards."""
    try:
        found = resolved(given, names, "")
    except ConfigError:
        return False
    inside = {f"{group}/{name}" for group, own in members.items() for name in own}
    shared = [own for field, own in found.items() if field[0] in ("observation", "reward")]
    return any(name not in inside for own in shared for name in own)


def _within(group: str, pattern: str) -> str:
    for slash in re.finditer("/", pattern):
        if "*" in (head := pattern[: slash.start()]) and fits(group, head):
            return pattern[slash.end() :]
    return pattern
