"""A grid's axes, each a list of overrides of one key, and the jobs that their cells come to."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from rlx.config import registry
from rlx.config.compose import Composer, import_named
from rlx.config.validate import option_keys
from rlx.errors import ConfigError
from rlx.sweep.overrides import as_typed, key_of
from rlx.util.progress import notice

UNSET = ""  # on an axis that came later: the key as the earlier jobs have it
Axes = list[list[str]]


def widened(axes: Axes, added: Axes, composer: Composer) -> Axes:
    wide = [axis.copy() for axis in axes]
    for more in added:
        if (key := key_of(more[0])).startswith("hydra"):
            raise ConfigError(f"--add takes keys of the jobs. Put {key}=... before it.")
        if (axis := next((each for each in wide if key_of(each[-1]) == key), None)) is None:
            wide.append(axis := [UNSET])
        for override in more:
            *held, value = (
                each.value() for each in composer.parse([*filter(None, axis), override])
            )
            axis += [] if value in held else [override]
    return wide


def applicable(composer: Composer, axes: Axes, cells: Sequence[Sequence[str]]) -> list[list[str]]:
    """Each cell's overrides, without those of keys that its options lack, and without duplicates.

    A key that no job of the whole grid has is left in, to be refused.
    """
    keys = [key_of(axis[-1]) for axis in axes]
    of_options = [n for n, key in enumerate(keys) if _group_of(key)]
    choosing = [n for n, key in enumerate(keys) if not _group_of(key) and _chooses(composer, key)]
    lacking: dict[tuple[str, ...], set[int]] = {}
    for choices in product(*(axes[n] for n in choosing)) if of_options else ():
        options = _options(composer.with_overrides(list(filter(None, choices))))
        lacking[choices] = {n for n in of_options if not _has(options, keys[n])}
    nowhere = set.intersection(*lacking.values()) if lacking else set()

    jobs, dropped = {}, set[int]()
    for cell in cells:
        left_out = lacking.get(tuple(cell[n] for n in choosing), set()) - nowhere
        own = [as_typed(each) for n, each in enumerate(cell) if each and n not in left_out]
        jobs[tuple(own)], dropped = own, dropped | left_out
    if dropped:
        named = ", ".join(keys[n] for n in sorted(dropped))
        notice(f"{named} applies only to the jobs whose option has it: {len(jobs)} jobs in all.")
    return list(jobs.values())


def _group_of(key: str) -> str | None:
    group, dot, _ = key.partition(".")
    return group if dot and group in (*registry.GROUPS, "addons") else None


def _chooses(composer: Composer, key: str) -> bool:
    return key in ("imports", "experiment", "addons") or bool(
        composer.options(key.partition("@")[0])
    )


def _options(composer: Composer) -> dict[str, Any]:
    import_named(config := composer.compose())
    options = {group: getattr(config.get(group), "name", None) for group in registry.GROUPS}
    return options | {"addons": list(config.addons)}


def _has(options: dict[str, Any], key: str) -> bool:
    group, name, *_ = key.split(".")
    if group == "addons":
        return name in options[group]
    return options[group] not in registry.names(group) or name in option_keys(group, options[group])
