"""Refusing a schedule for a key from which a constructor works out another value."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import nn

from rlx.envs.inspection import checksum_of
from rlx.errors import ConfigError
from rlx.learner.schedules import Scheduled, Schedules, scheduled
from rlx.util.schedule import Schedule
from rlx.util.source import written_later

VIEWS_OF_OTHERS = ("descent", "followers", "leaders", "setup")  # of a learner, and of an add-on
TENSORS = ("_buffers", "_parameters")


def refuse_stale_values(built: Callable[..., nn.Module], keys: Mapping[str, Any]) -> None:
    """`built(**keys)` makes the module anew. What differs with a key's value came from it.

    Such a value is fine if a method works it out again, as PPO's update does for `clip_now`.
    """
    marked = {name: value for name, value in keys.items() if isinstance(value, Scheduled)}
    if not marked:
        return
    first = _checksums(built(), marked)
    # Such as a time, which differs whatever the keys are.
    unsteady = {place for place, _ in first.items() ^ _checksums(built(), marked).items()}

    for value in {each.key: each for each in marked.values()}.values():
        start, points = value.schedule.at(0), value.schedule.values
        farthest = max(points, key=lambda point: abs(point - start))
        other = scheduled(value.key, Schedule(((0, (start + farthest) / 2),)))
        changed = {name: other for name, each in marked.items() if each.key == value.key}
        for (_, owner, name), _ in first.items() ^ _checksums(built(**changed), marked).items():
            if not any(name == odd for *_, odd in unsteady) and name not in written_later(owner):
                raise ConfigError(
                    f"{value.key} cannot follow a schedule, since {owner.__name__} works out "
                    f"{name} from it as it is made. Work that out in `update` or the loss, or give "
                    "the key a number."
                )


def _checksums(owner: nn.Module, marked: dict[str, Scheduled]) -> dict[tuple[Any, ...], Any]:
    """By module, class and attribute, with each kept key at its schedule's start."""
    Schedules().follow(owner, marked)
    modules = dict(owner.named_modules())
    return {
        (path, type(module), name): checksum_of(value, list(modules.values()))
        for path, module in modules.items()
        for name, value in (
            {name: value for name, value in vars(module).items() if name not in TENSORS}
            | dict(module.named_buffers(recurse=False))
            | dict(module.named_parameters(recurse=False))
        ).items()
        if name not in VIEWS_OF_OTHERS
    }
