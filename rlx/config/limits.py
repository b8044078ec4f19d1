"""Sizes that no real run has. They are refused before anything is expanded or allocated."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from hydra.core.override_parser.types import Override, RangeSweep

from rlx.errors import ConfigError
from rlx.util.config_keys import typed, within

LARGEST_NUMBER = 1e38  # float32 ends at 3.4e38
IN_FLOAT32 = ("algo", "optimizer", "normalization", "continual", "addons")
MOST_JOBS = 100_000
MOST_EXPANDED = 20_000  # interpolations that are followed, plus hundreds of characters


def check_numbers(config: dict[str, Any]) -> None:
    """A list's and a schedule's too. A huge `max_grad_norm` is a way to say none."""
    for (group, name, *_), number in (n for n in _nodes(config, ()) if isinstance(n[1], float)):
        is_real = within(group, *IN_FLOAT32) and name != "max_grad_norm" and math.isfinite(number)
        if is_real and abs(number) > LARGEST_NUMBER:
            given = typed(config[group][name])
            raise ConfigError(f"{group}.{name}={given} is past the limit of {LARGEST_NUMBER:g}.")


def check_grid(overrides: Sequence[Override]) -> None:
    swept = {o.key_or_group: o for o in overrides}
    sizes = {key: count_values(o) for key, o in swept.items() if o.is_sweep_override()}
    if math.prod(sizes.values()) > MOST_JOBS:
        raise ConfigError(
            f"The sweep over {', '.join(sizes)} has more than the limit of {MOST_JOBS:,} jobs."
        )


def count_values(override: Override) -> float:
    sweep: Any = override.value()
    if not isinstance(sweep, RangeSweep):
        return len(list(override.sweep_string_iterator()))
    if not sweep.step or sweep.start is None or sweep.stop is None:
        raise ConfigError(f"{str(override.input_line).lstrip('+')} needs a step other than 0.")
    return max((sweep.stop - sweep.start) / sweep.step, 0)


def check_expansion(config: dict[str, Any]) -> None:
    """Ten levels of tenfold `${...}` are ten lines, and would take days to resolve."""
    nodes, costs = dict(_nodes(config, ())), dict[tuple[str, ...], float]()

    def cost(path: tuple[str, ...]) -> float:
        if path not in costs:
            costs[path] = 0  # OmegaConf names a cycle itself
            if isinstance(node := nodes[path], str):
                followed = [target for target in _targets(node, path) if target in nodes]
                costs[path] = len(node) / 100 + sum(1 + cost(target) for target in followed)
            else:
                costs[path] = sum(0.1 + cost((*path, key)) for key, _ in _children(node))
            if costs[path] > MOST_EXPANDED:
                raise ConfigError(
                    f"{'.'.join(path) or 'The config'} expands past the limit of "
                    f"{MOST_EXPANDED:,} interpolations."
                )
        return costs[path]

    try:
        cost(())
    except RecursionError:
        raise ConfigError("The config's interpolations are nested too deeply.") from None


def _children(node: Any) -> list[tuple[str, Any]]:
    if isinstance(node, dict):
        return [(str(key), child) for key, child in node.items()]
    return [(str(n), child) for n, child in enumerate(node)] if isinstance(node, list) else []


def _nodes(node: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    yield path, node
    for key, child in _children(node):
        yield from _nodes(child, (*path, key))


def _targets(text: str, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for dots, name in re.findall(r"\$\{\s*(?:oc\.select:\s*)?(\.*)([\w.\[\]-]+)", text):
        yield *(path[: -len(dots)] if dots else ()), *re.findall(r"[\w-]+", name)
