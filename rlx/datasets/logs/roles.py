"""Which of a file's columns or arrays holds what."""

import fnmatch
import re
from collections import Counter
from collections.abc import Sequence

from rlx.errors import ConfigError, nearest

Field = tuple[str, ...]
"""A role, and for a nested space the path of a leaf."""
Names = dict[Field, list[str]]

USUAL = {
    "observation": ("observations", "observation", "obs", "states", "state"),
    "action": ("actions", "action", "acts", "act"),
    "reward": ("rewards", "reward", "rews", "rew"),
    "next_observation": (
        "next_observations",
        "next_observation",
        "next_obs",
        "next_states",
        "next_state",
    ),
    "terminated": ("terminals", "terminations", "terminated", "terminal", "dones", "done"),
    "truncated": ("timeouts", "truncations", "truncated", "timeout", "dones", "done"),
    "episode": (
        *("episode", "episode_id", "episode_ids", "episode_index", "episodes"),
        *("episode_starts", "episode_ends", "episode_lengths", "episode_boundaries", "indices"),
    ),
}
MARKS = {
    "start": {"start", "starts", "first"},
    "end": {"end", "ends", "last"},
    "length": {"len", "lens", "length", "lengths"},
}
NESTED = ("observation", "action", "next_observation")
NEEDED = ("observation", "action")


def parse_map(entries: Sequence[str]) -> Names:
    """`role=a,b`, or `role.leaf=a,b`. An empty list says that the file has no such thing."""
    given: Names = {}
    for entry in entries:
        key, equals, names = entry.partition("=")
        role, *path = key.strip().split(".")
        role = next((own for own, usual in USUAL.items() if role == usual[0]), role)
        if not equals:
            raise ConfigError(f"--map takes ROLE=COLUMNS, not {entry}. Files go before --map.")
        if role not in USUAL or (path and role not in NESTED):
            raise ConfigError(f"--map {entry} names no role. {nearest(role, USUAL)}")
        if (role, *path) in given:
            raise ConfigError(f"--map has {key} twice. Write {key}=FIRST,SECOND.")
        given[role, *path] = [name.strip() for name in names.split(",") if name.strip()]
    return given


def resolved(given: Names, header: Sequence[str], source: str, needs_reward: bool = True) -> Names:
    """The file's own names for each field: those that `given` asks for, or else the usual ones."""
    found: Names = {}
    for field, names in given.items():
        found[field] = [own for name in names for own in _matching(name, header, field, source)]
    for role, usual in USUAL.items():
        taken = {name for names in found.values() for name in names}
        free = [name for name in header if name not in taken]
        if not any(field[0] == role for field in given):
            found |= next(filter(None, (_usual(role, name, free) for name in usual)), {})
    if any(field[0] == "next_observation" for field in found.keys() - given.keys()):
        found = _with_matching_next(found, header)
    for role in (*NEEDED, *["reward"] * needs_reward):
        if not any(
            field[0] == role and (names or role == "reward") for field, names in found.items()
        ):
            zeros = " If there are no rewards, write reward= alone." * (role == "reward")
            raise ConfigError(
                f"{source} has no {USUAL[role][0]} under a usual name. Add --map {role}=NAME."
                f"{zeros} It has: {', '.join(header[:40])}."
            )
    times = Counter(header)
    for field, names in found.items():
        if twice := [name for name in names if times[name] > 1]:
            raise ConfigError(f"{source} has two columns named {twice[0]}.")
        if any(other[: len(field)] == field != other and found[other] for other in found if names):
            raise ConfigError(f"--map has {'.'.join(field)} both as a whole and in parts.")
        if len(names) > 1 and field[0] not in (*NESTED, "episode"):
            raise ConfigError(f"--map {field[0]} takes one column, not {', '.join(names)}.")
    return {field: names for field, names in found.items() if names}


def _with_matching_next(found: Names, header: Sequence[str]) -> Names:
    """Where the observation is obs/arm, the next one is next_obs/arm, not all of next_obs."""
    matching = {
        ("next_observation", *field[1:]): [f"next_{name}" for name in names]
        for field, names in found.items()
        if field[0] == "observation"
    }
    if not all(name in header for names in matching.values() for name in names):
        return found
    return {
        field: names for field, names in found.items() if field[0] != "next_observation"
    } | matching


def recognized(given: Names, cells: Sequence[str]) -> int:
    """How many of a line's cells could be names that are looked for."""
    patterns = [name for names in given.values() for name in names]
    patterns += [f"{name}*" for usual in USUAL.values() for name in usual]
    return sum(any(fits(cell, pattern) for pattern in patterns) for cell in cells)


def marks_of(name: str) -> str | None:
    """What a column for the role `episode` holds by its name: "start", "end", "length", or ids."""
    words = re.split(r"[\W_]+", name.lower())
    return next((kind for kind, own in MARKS.items() if own.intersection(words)), None)


def fits(name: str, pattern: str) -> bool:
    literal = pattern.lower().replace("[", "[[]")  # as in obs[0]
    return fnmatch.fnmatchcase(name.lower(), literal)


def _matching(pattern: str, header: Sequence[str], field: Field, source: str) -> list[str]:
    found = [pattern] if pattern in header else [name for name in header if fits(name, pattern)]
    if not found:
        raise ConfigError(
            f"--map {'.'.join(field)} names {pattern}, which {source} lacks. "
            f"{nearest(pattern, filter(None, header))}"
        )
    if len(found) > 1 and "*" not in pattern:
        raise ConfigError(f"In {source}, {pattern} could be {' or '.join(found)}.")
    return found


def _usual(role: str, usual: str, header: Sequence[str]) -> Names:
    """The name itself, or numbered as in obs_0 and obs[1], or a group as in observations/image."""
    if exact := [name for name in header if name.lower() == usual]:
        return {(role,): exact[:1]}
    if role not in NESTED:
        return {}
    matches = (re.fullmatch(rf"{usual}[_. \[]?(\d+)]?", name, re.IGNORECASE) for name in header)
    if numbered := sorted((int(match[1]), match[0]) for match in matches if match):
        return {(role,): [name for _, name in numbered]}
    group = [name for name in header if name.lower().startswith(f"{usual}/")]
    return {(role, *name.split("/")[1:]): [name] for name in group}
