"""A run's setting: the keys of its config that can change what it learns, but for the seed."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

Setting = dict[str, str]
"""Dotted keys, and their values as one would type them."""

INCIDENTAL = (
    "seed",
    "device",
    "logger",
    "checkpoint",
    "debug",
    "imports",
    "label",
    "jobs_per_gpu",
    *("env.vector", "env.workers", "env.timeout"),
    *(
        f"eval.{key}"
        for key in ("every", "episodes", "num_envs", "video", "info_keys", "variants", "offline")
    ),
)
RESUME_MAY_CHANGE = (
    *("steps", "eval", "checkpoint", "stop", "logger", "device", "debug", "label", "jobs_per_gpu"),
    *("env.vector", "env.workers", "env.timeout", "dataset.id"),
)
COMPACT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=str)


def within(key: str, *parents: str) -> bool:
    return f"{key}.".startswith(_dotted(parents))


@cache
def _dotted(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{key}." for key in keys)


def typed(value: Any) -> str:
    return value if isinstance(value, str) else COMPACT.encode(value)


def flat(config: Mapping[str, Any], prefix: str = "") -> Setting:
    keys: Setting = {}
    for key, value in config.items():
        if isinstance(value, dict):
            if f"{prefix}{key}" == "addons":  # their order counts, and one may have no keys
                keys[key] = f"[{','.join(value)}]"
            keys |= flat(value, f"{prefix}{key}.")
        else:
            keys[f"{prefix}{key}"] = typed(value)
    return keys


def targets(node: Any) -> Iterator[str]:
    """Every `_target_` in a config."""
    if isinstance(node, dict):
        if "_target_" in node:
            yield str(node["_target_"])
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from targets(child)


def env_ids(config: Mapping[str, Any]) -> list[str]:
    """The run's own, and its variants'. The config may not have been checked yet."""
    variants = config.get("variants")
    nodes = [config.get("env"), *(variants.values() if isinstance(variants, dict) else ())]
    return [str(node["id"]) for node in nodes if isinstance(node, dict) and node.get("id")]


def env_modules(config: Mapping[str, Any]) -> list[str]:
    """Those that its env ids import. PettingZoo's own are left out."""
    ids = env_ids(config)
    modules = [env_id.rpartition(":")[0] for env_id in ids if ":" in env_id]
    if isinstance(env := config.get("env"), dict) and env.get("name") == "pettingzoo":
        modules += [each for each in ids if not re.search(r"[:/]|^(pettingzoo|mpe2)\.", each)]
    return modules


def setting_of(config: Mapping[str, Any]) -> Setting:
    setting = {key: value for key, value in flat(config).items() if not within(key, *INCIDENTAL)}
    if setting.get("dataset.name", "none") != "none":
        setting.pop("buffer.capacity", None)  # it follows from the dataset
    if config.get("env", {}).get("vector") == "native":  # it is another implementation of the env
        setting["env.vector"] = "native"
    has_source = config.get("init_from") or config.get("teacher")
    if not setting.get("env.layout_seed", "").isdecimal() or has_source:
        setting.pop("env.layout_seed", None)  # it follows the seed, or the source's
    if len(order := config.get("wrapper", {}).get("apply") or ()) > 1:
        setting["wrapper.apply"] = typed(list(order))
    return setting


def digest(setting: Setting) -> str:
    return hashlib.sha256(json.dumps(setting, sort_keys=True).encode()).hexdigest()[:8]


def differing(settings: Sequence[Setting]) -> list[str]:
    keys = dict.fromkeys(key for setting in settings for key in setting)
    return [key for key in keys if len({setting.get(key) for setting in settings}) > 1]


def _telling(key: str) -> tuple[bool, bool]:
    """Other groups' keys often just follow the root's and the algorithm's."""
    return not _is_choice(key), "." in key and not within(key, "algo")


def _is_choice(key: str) -> bool:
    return key.endswith(".name") or key == "addons"


def labels(settings: Sequence[Setting]) -> list[str]:
    """A name for each: its choices of options, then every key that differs under those choices.

    A key that only follows `steps` or `algo.gamma` is left out.
    """
    parts: list[tuple[str, ...]] = [() for _ in settings]
    keys = sorted(differing(settings), key=_telling)
    choices = [key for key in keys if _is_choice(key)]
    chosen = [tuple(setting.get(key) for key in choices) for setting in settings]
    alike = [[s for s, c in zip(settings, chosen, strict=True) if c == own] for own in set(chosen)]
    varied = {key for some in alike for key in differing(some) if not _follows(key, some)}
    for key in keys:
        values: dict[tuple[str, ...], set[str | None]] = {}
        for part, setting in zip(parts, settings, strict=True):
            values.setdefault(part, set()).add(setting.get(key))
        tells = any(len(found) > 1 for found in values.values()) or "." not in key or key in varied
        parts = [
            (*part, f"{key.removesuffix('.name')}={setting.get(key, 'unset')}")
            if len(values[part]) > 1 or (tells and key in setting)
            else part
            for part, setting in zip(parts, settings, strict=True)
        ]
    return [" ".join(part) for part in parts]


def _follows(key: str, settings: Sequence[Setting]) -> bool:
    leader = "algo.gamma" if key.endswith(".gamma") else "steps"
    if key == leader or not key.endswith((".gamma", "_steps", "buffer.capacity")):
        return False
    try:
        return len({round(float(s[key]) / float(s[leader]), 2) for s in settings}) == 1
    except (KeyError, ValueError, ZeroDivisionError):
        return False
