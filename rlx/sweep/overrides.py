"""Reading and writing overrides as text, which needs no Hydra."""

import json
from collections.abc import Sequence
from typing import Any


def key_of(override: str) -> str:
    return override.lstrip("+").partition("=")[0]


def as_typed(override: str) -> str:
    """Without the `++` that rlx puts before the keys of a job."""
    return override if key_of(override).startswith("hydra") else override.removeprefix("++")


def value_in(overrides: Sequence[str], key: str) -> str | None:
    return next((each.partition("=")[2] for each in overrides if key_of(each) == key), None)


def without_steps(overrides: Sequence[str]) -> list[str]:
    return [override for override in overrides if key_of(override) != "steps"]


def steps_in(overrides: Sequence[str]) -> int | None:
    return None if (text := value_in(overrides, "steps")) is None else int(float(text))


def leaves(node: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in node.items():
        name = f"{prefix}{key}"
        found |= leaves(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return found


def written(value: Any) -> str:
    """In Hydra's grammar, which is JSON but for its keys."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(written, value))}]"
    return json.dumps(value, ensure_ascii=False)
