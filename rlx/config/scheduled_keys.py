"""The one place where the keys of an algorithm or add-on become schedules."""

import inspect
import typing
from typing import Any

from rlx.ranges import Count
from rlx.util.progress import notice
from rlx.util.schedule import Ends, Schedule, schedule_of


def hints_of(component: Any) -> dict[str, Any]:
    function = component.__init__ if inspect.isclass(component) else component
    try:
        return typing.get_type_hints(function, include_extras=True)
    except NameError:  # an annotation that is imported for type checkers alone
        return {}


def is_schedule(value: Any, hint: Any) -> bool:
    """A mapping or a list, where a real number is wanted."""
    return isinstance(value, dict | list) and _kinds(hint) - {type(None)} == {float}


def keys_for(name: str, hint: Any) -> dict[str, Any]:
    """The config's keys that stand for a parameter, and their types."""
    if (ends := _ends(hint)) is None:
        return {name: hint}
    return {name: ends.start, f"{name}_final": ends.final, ends.steps: Count}


def with_schedules(component: Any, keys: dict[str, Any], prefix: str) -> dict[str, Any]:
    """The component's arguments. A parameter that takes a float gets a marked one."""
    from rlx.learner.schedules import scheduled

    hints, arguments = hints_of(component), dict[str, Any]()
    for name in (name for name in inspect.signature(component).parameters if name in keys):
        value, ends, final = keys[name], _ends(hints.get(name)), keys.get(f"{name}_final")
        if is_schedule(value, ends.start if ends else hints.get(name)):
            schedule = schedule_of(value, f"{prefix}.{name}")
            value = schedule if ends else scheduled(f"{prefix}.{name}", schedule)
            if final is not None:
                notice(
                    f"{prefix}.{name} follows a schedule, so {prefix}.{name}_final is not used.",
                    once=True,
                )
                arguments |= {} if ends else {f"{name}_final": value}
        elif ends:
            line = () if final is None else ((keys[ends.steps], final),)
            value = Schedule(((0, value), *line), is_logged=False)
        arguments.setdefault(name, value)
    return arguments


def _ends(hint: Any) -> Ends | None:
    return next((each for each in typing.get_args(hint) if isinstance(each, Ends)), None)


def _kinds(hint: Any) -> set[Any]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        return _kinds(arguments[0])
    if origin in (typing.Union, type(int | None)):
        return {kind for argument in arguments for kind in _kinds(argument)}
    return {origin or hint}
