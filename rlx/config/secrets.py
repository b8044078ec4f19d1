"""Keeping text from `${oc.env:NAME}` out of a resolved config.

That is done wherever text goes to the user's own code. rlx's own keys, such as `dataset.id`, and
all numbers say what the run was, so they are recorded.
"""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.resolvers import oc

from rlx.config import registry
from rlx.util import secrets

Place = tuple[Any, ...]
FREE_FORM = (("env", "kwargs"), ("env", "set"), ("wrapper", "apply"))

_asked_for: list[str] = []


def env_resolver(name: str, *default: Any) -> str | None:
    _asked_for.append(name)
    return oc.env(name, *default)


def withheld(config: DictConfig, resolved: dict[str, Any]) -> dict[str, Any]:
    """`resolved` has the values of `config`, or of some of its groups."""
    names = list(resolved.get("secrets", ()))
    for (*parents, last), used in _read_at(config, ()):
        if not (
            parents and parents[0] in resolved and _is_for_users_code((*parents, last), resolved)
        ):
            continue
        node = resolved
        for key in parents:
            node = node[key]
        hide = partial(
            secrets.replaced, placeholders={secrets.read(n): secrets.placeholder(n) for n in used}
        )
        node[last] = secrets.with_texts(node[last], hide)
        names += [name for name in used if secrets.placeholder(name) in str(node[last])]
    return resolved | {"secrets": secrets.marks(names)}


def _read_at(node: DictConfig | ListConfig, place: Place) -> Iterator[tuple[Place, list[str]]]:
    """Each interpolation that reads variables, and their names."""
    key: Any
    for key in node if isinstance(node, DictConfig) else range(len(node)):
        if not place and key not in (*registry.OPEN, "env", "wrapper", "variants", "addons"):
            continue
        _asked_for.clear()
        value = node[key]
        if not OmegaConf.is_interpolation(node, key):
            yield from _read_at(value, (*place, key)) if OmegaConf.is_config(value) else ()
            continue
        if OmegaConf.is_config(value):
            OmegaConf.to_container(value, resolve=True)
        if used := [name for name in _asked_for if name in os.environ]:
            yield (*place, key), used


def _is_for_users_code(place: Place, config: dict[str, Any]) -> bool:
    group = place[0]
    if place[-1] == "_target_" or (group == "variants" and place[2:] == ("id",)):
        return False
    if group == "addons":
        return place[1] not in registry.SHIPPED[registry.ADDON]
    if group in registry.OPEN:
        is_own = config[group]["name"] not in registry.SHIPPED[group]
        return is_own and place[1] in config[group].keys() - {"name"}
    return group == "variants" or place[:2] in FREE_FORM
