"""Checking a config: first names and keys, without importing torch, then types and ranges."""

import json
import math
import re
import typing
from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import Any

from rlx.config import registry
from rlx.config.limits import check_numbers
from rlx.config.registry import ADDON
from rlx.config.scheduled_keys import is_schedule
from rlx.config.search_path import EXPERIMENT, SHIPPED_ROOT
from rlx.errors import ConfigError, nearest
from rlx.util.config_keys import typed, within
from rlx.util.schedule import schedule_of
from rlx.util.secrets import PLACEHOLDER
from rlx.util.yaml import read_yaml

Origin = Callable[[str], str | None]
"""Gives the file or override that set a dotted key, if that is known."""

SUGGESTED = "suggested"
SECTIONS = ("agents", "eval", "checkpoint", "stop")
MISPLACED = {"optimizer.lr": ["algo.lr"]}
VARIANT: dict[str, tuple[Any, str]] = {
    "id": (str, "an env's id"),
    "kwargs": (dict, "`name: value` lines"),
    "set": (dict, "`attribute: value` lines"),
    "wrappers": (list | dict, "a list of {_target_: a Gymnasium wrapper, its arguments}"),
}


def nowhere(key: str) -> None:
    return None


def check_keys(config: dict[str, Any], origin: Origin = nowhere) -> None:
    root = shipped("config")
    known = [key for key in (*root, *registry.GROUPS) if key not in ("defaults", "hydra")]
    _refuse_unknown(config, [*known, EXPERIMENT], "", origin)
    if EXPERIMENT in config:
        raise ConfigError(f"{_named(EXPERIMENT, origin)} is not a key. Write +experiment=NAME.")
    for key in known:
        if key not in config and key != SUGGESTED:
            raise ConfigError(f"The config lacks {key}.")
    for section in (*SECTIONS, SUGGESTED):
        if not isinstance(node := config.get(section, {}), dict):
            keys = ", ".join(f"{section}.{key}" for key in root[section])
            raise ConfigError(f"{_named(f'{section}={node}', origin)} must hold keys: {keys}.")
        _refuse_unknown(node, root[section], f"{section}.", origin)
    for group in registry.GROUPS:
        _check_group(group, config[group], origin)
    _check_addons(config["addons"], origin)
    _check_variants(config["variants"], origin)


def check_values(
    config: dict[str, Any], origin: Origin = nowhere, groups: Collection[str] = registry.SHIPPED
) -> dict[str, Any]:
    """The config with each value as its parameter takes it, such as 1e6 as an int."""
    from rlx.run.parts import Parts

    every = typing.get_type_hints(Parts, include_extras=True) | {"variants": Any, "addons": Any}
    hints = {key: every[key] for key in Parts.config_keys()}
    _check_variants(config["variants"], origin)
    if isinstance(config["label"], float | bool):  # 1.10 has become 1.1 by now
        raise ConfigError(f"{_named('label', origin)} must be text. Quote it: \"label='1.10'\".")
    checked = {key: value for key, value in config.items() if key != SUGGESTED}
    for key, hint in hints.items():
        if key in SECTIONS:
            checked[key] = checked_section(key, config[key], hint, origin)
        elif key not in registry.GROUPS:
            checked[key] = _checked(key, config[key], hint, origin)
    numbers = {}
    for group in (group for group in groups if group != ADDON):
        name = config[group]["name"]
        keys, owner = registry.parameters(group, name), registry.component(group, name)
        checked[group] = {"name": name} | _checked_node(group, config[group], owner, keys, origin)
        numbers[group] = checked[group]
    for name, node in config["addons"].items() if ADDON in groups else ():
        if name not in (known := registry.names(ADDON)):
            raise ConfigError(
                f"{_named(f'addons.{name}', origin)} is not registered. "
                f"{nearest(str(name), known)} Your own module goes in imports."
            )
        keys, owner = registry.parameters(ADDON, name), registry.component(ADDON, name)
        numbers[f"addons.{name}"] = _checked_node(f"addons.{name}", node, owner, keys, origin)
        checked["addons"] = checked["addons"] | {name: numbers[f"addons.{name}"]}
    check_numbers(numbers)
    return {
        key: checked[key]
        for key in (*(k for k in hints if k not in registry.GROUPS), *registry.GROUPS)
    }


def checked_section(
    prefix: str, node: dict[str, Any], section: Any, origin: Origin = nowhere
) -> dict[str, Any]:
    """A node whose keys are the fields of the dataclass `section`."""
    fields = registry.parameters_of(section)
    _refuse_unknown(node, fields, f"{prefix}.", origin)
    return _checked_node(prefix, node, section, fields, origin)


def how_to_choose(group: str, option: Any) -> str:
    return f"To choose an option, write `- override /{group}: {option}` under `defaults:`."


def option_keys(group: str, name: str) -> list[str]:
    if name not in registry.SHIPPED[group]:
        return ["name", *registry.parameters(group, name)]
    content = shipped(f"{group}/{name}")
    return [key for key in content.get(group, content) if key != "defaults"]


@cache
def shipped(config_path: str) -> dict[str, Any]:
    return read_yaml(SHIPPED_ROOT / "conf" / f"{config_path}.yaml")[0]


def _named(setting: str, origin: Origin) -> str:
    source = origin(setting.partition("=")[0])
    return f"{setting} (from {source})" if source else setting


def _check_group(group: str, node: Any, origin: Origin) -> None:
    if not isinstance(node, dict):
        raise ConfigError(
            f"{_named(f'{group}={node}', origin)} replaces a whole group. "
            f"{how_to_choose(group, node)}"
        )
    if "name" not in node:
        raise ConfigError(
            f"{_named(group, origin)} lacks a name. {nearest('', registry.names(group))}"
        )
    if (name := node["name"]) not in registry.names(group):
        raise ConfigError(
            f"{_named(f'{group}.name={name}', origin)} is not registered. "
            f"{nearest(str(name), registry.names(group))} Your own module goes in imports. "
            f"{how_to_choose(group, name)}"
        )
    keys = option_keys(group, name)
    if strays := [key for key in node if key not in keys]:
        _refuse_left_over(group, name, strays, origin)
    _refuse_unknown(node, [key for key in keys if key != "name"], f"{group}.", origin, "name")
    if group == "wrapper" and isinstance(node.get("apply"), dict):
        _check_wrappers("wrapper.apply", node["apply"], origin)


def _check_addons(addons: Any, origin: Origin) -> None:
    if not (isinstance(addons, dict) and all(isinstance(keys, dict) for keys in addons.values())):
        raise ConfigError("Write addons=[NAME,...], and an add-on's keys as addons.NAME.KEY=VALUE.")
    for name, node in addons.items():
        if name in registry.names(ADDON):  # a stored run's policy loads without the others
            keys = [key for key in option_keys(ADDON, name) if key != "name"]
            _refuse_unknown(node, keys, f"addons.{name}.", origin)


def _check_wrappers(key: str, wrappers: dict[Any, Any], origin: Origin) -> None:
    for label, entry in wrappers.items():
        named = _named(f"{key}.{label}", origin)
        if entry is not None and not (isinstance(entry, dict) and "_target_" in entry):
            raise ConfigError(
                f"{named} must be null, or have a _target_ such as gymnasium.wrappers.TimeLimit."
            )
        if entry and not isinstance(entry.get("_training_only_", False), bool):
            raise ConfigError(f"In {named}, _training_only_ must be true or false.")


def _check_variants(variants: Any, origin: Origin) -> None:
    """What is still an interpolation is looked at again once it has been resolved."""
    example = "such as light: {kwargs: {g: 5.0}}"
    if not isinstance(variants, dict):
        raise ConfigError(f"{_named('variants', origin)} must hold names, {example}.")
    for name, variant in variants.items():
        named = _named(key := f"variants.{name}", origin)
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name)):
            raise ConfigError(f"{named} needs a name that is text, of letters, digits, _ and -.")
        if variant is None or _is_unresolved(variant):
            continue
        if not isinstance(variant, dict):
            raise ConfigError(f"{named} must hold {', '.join(VARIANT)}, {example}.")
        _refuse_unknown(variant, VARIANT, f"{key}.", origin)
        for part, value in variant.items():
            kind, wanted = VARIANT[part]
            if not (value is None or isinstance(value, kind) or _is_unresolved(value)):
                raise ConfigError(f"{_named(f'{key}.{part}', origin)} must be {wanted}.")
        if isinstance(wrappers := variant.get("wrappers"), list | dict):
            by_name = dict(enumerate(wrappers)) if isinstance(wrappers, list) else wrappers
            _check_wrappers(f"{key}.wrappers", by_name, origin)


def _is_unresolved(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("${")


def _refuse_left_over(group: str, name: str, strays: list[str], origin: Origin) -> None:
    offered = {other: option_keys(group, other) for other in registry.names(group)}
    if left := [key for key in strays if any(key in keys for keys in offered.values())]:
        owners = [other for other, keys in offered.items() if left[0] in keys]
        owner = max(owners, key=lambda other: sum(key in offered[other] for key in left))
        removals = " ".join(f"'~{group}.{key}'" for key in left)
        raise ConfigError(
            f"{_named(f'{group}.{left[0]}', origin)} is a key of {group}={owner}, but not of "
            f"{group}={name}. Choose {group}={owner}, or remove "
            f"{'it' if len(left) == 1 else 'all such'} with {removals}."
        )


def _refuse_unknown(
    node: dict[str, Any], known: Iterable[str], prefix: str, origin: Origin, *allowed: str
) -> None:
    choices = [f"{prefix}{key}" for key in known]
    for key in node:
        if f"{prefix}{key}" not in choices and key not in allowed:
            elsewhere = (
                _nested_keys(node, str(key)) if not prefix else MISPLACED.get(prefix + str(key))
            )
            hint = nearest(str(key), known).replace("mean ", f"mean {prefix}")
            if elsewhere:
                hint = f"Did you mean {' or '.join(elsewhere)}?"
            raise ConfigError(f"{_named(f'{prefix}{key}', origin)} is not a known key. {hint}")


def _nested_keys(config: dict[str, Any], key: str) -> list[str]:
    parents = (*registry.GROUPS, *SECTIONS) if key != "name" else ()
    return [f"{p}.{key}" for p in parents if isinstance(config.get(p), dict) and key in config[p]]


def _checked_node(
    prefix: str, node: dict[str, Any], component: Any, keys: dict[str, Any], origin: Origin
) -> dict[str, Any]:
    checked = {}
    for key, parameter in keys.items():
        if key not in node and parameter.default is parameter.empty:
            raise ConfigError(
                f"The config lacks {prefix}.{key}, a parameter of {component.__qualname__}. If "
                "it is a new one of your own, add it to the option's YAML file, and give it a "
                "default for the runs that were made without it."
            )
        value, hint = node.get(key, parameter.default), parameter.annotation
        if isinstance(value, str) and PLACEHOLDER.search(value):
            checked[key] = value  # the variable's text was checked before it was withheld
        elif within(prefix, "algo", "addons") and is_schedule(value, hint):
            # A rate, and whatever has a `_final`, may start or end at 0.
            spared = [0] if key == "lr" or f"{key}_final" in keys else []
            for point in schedule_of(value, f"{prefix}.{key}").values:
                if point not in spared:
                    _checked(f"{prefix}.{key}", point, hint, origin)
            checked[key] = value
        else:
            checked[key] = _checked(f"{prefix}.{key}", value, hint, origin)
    return checked


def _checked(key: str, value: Any, hint: Any, origin: Origin) -> Any:
    import pydantic

    if isinstance(value, float) and math.isnan(value):
        raise ConfigError(f"{_named(f'{key}=nan', origin)} must be a number.")
    try:
        adapter = pydantic.TypeAdapter(hint)
    except pydantic.PydanticSchemaGenerationError:
        return value  # an object, which a _target_ will make
    # Strictly, so that `true` is not 1, and as JSON, so that a list may stand for a tuple.
    for candidate in (value, _whole(value)):
        try:
            valid = adapter.validate_json(json.dumps(candidate, default=repr), strict=True)
        except pydantic.ValidationError as error:
            problems = error.errors()
        else:
            return value if isinstance(value, dict) else _plain(valid, candidate)
    if problems[0]["type"] in ("missing", "too_long") and typing.get_origin(hint) is tuple:
        problems = [{**problems[0], "loc": (), "msg": f"a list of {len(hint.__args__)}"}]
    for problem in problems:  # not a range such as that of a fraction, but a size that no run has
        if (
            most := (context := problem.get("ctx", {})).get("le", context.get("max_length", 0))
        ) >= 1000:
            shown = f"{key}={typed(value)}" if "le" in context else f"The length of {key}"
            raise ConfigError(f"{shown} is past the limit of {most:,}.")
    wanted = dict.fromkeys(problem["msg"].removeprefix("Input should be ") for problem in problems)
    shown = json.dumps(value, ensure_ascii=False, default=repr)
    reason = " or ".join(wanted).replace("a valid ", "a ").replace("a integer", "a whole number")
    reason = reason.replace("a array", "a list").replace("an object", "a mapping")
    reason += " or null" if type(None) in typing.get_args(hint) else ""
    inside = "each item " if isinstance(value, list) and any(p["loc"] for p in problems) else ""
    raise ConfigError(
        f"{_named(f'{key}={shown}', origin)} is not valid: {inside or 'it '}must be {reason}."
    )


def _whole(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _plain(valid: Any, given: Any) -> Any:
    """`valid`, unless validation has made of `given` something that YAML cannot hold."""
    if isinstance(valid, list | tuple):
        return [_plain(item, original) for item, original in zip(valid, given, strict=True)]
    return valid if type(valid) in (int, float) else given
