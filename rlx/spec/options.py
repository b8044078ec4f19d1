"""The `spec` group. An option is called with the spec that was found, and gives the policy's."""

from collections.abc import Sequence
from typing import Any

from rlx.errors import ConfigError, DataError, mismatch, nearest
from rlx.spec.base import Spec
from rlx.spec.composite import map_specs
from rlx.spec.env_spec import EnvSpec, narrowed
from rlx.spec.leaves import Bounded, Unbounded
from rlx.spec.plain import from_plain
from rlx.spec.tree import Path, leaf_name

SAME_BOUNDS = "Imported data has the bounds of its own actions, unless given --action-bounds."
Excluded = Sequence[str | int | list[str | int]]


class Infer:
    """Takes the spec as the env or dataset states it."""

    def __init__(
        self, exclude: Excluded = (), action_mask: str | None = None, privileged: Excluded = ()
    ) -> None:
        self.exclude, self.action_mask, self.privileged = exclude, action_mask, privileged

    def __call__(self, found: EnvSpec) -> EnvSpec:
        observation = without(found.observation, self.exclude)
        privileged = _named(observation, self.privileged, "spec.privileged")
        return EnvSpec(observation, found.action, tuple(sorted(privileged)))


class Declared(Infer):
    """Holds the env and the dataset to a spec written in YAML."""

    def __init__(
        self,
        observation: dict[str, Any],
        action: dict[str, Any],
        exclude: Excluded = (),
        action_mask: str | None = None,
        privileged: Excluded = (),
    ) -> None:
        super().__init__(exclude, action_mask, privileged)
        self.declared = EnvSpec(
            from_plain(observation, "spec.observation"), from_plain(action, "spec.action")
        )

    def __call__(self, found: EnvSpec) -> EnvSpec:
        require_match(found, self.declared, "the declared spec")
        return super().__call__(found)


def require_match(
    found: EnvSpec, wanted: EnvSpec, source: str, observation_bounds: bool = True
) -> None:
    """Raises a `DataError` at the first leaf that differs. float64 counts as float32."""
    for name in ("observation", "action"):
        has, needs = (dict(narrowed(getattr(spec, name)).leaves()) for spec in (found, wanted))
        if has.keys() != needs.keys():
            raise mismatch(name, _listed(has), _listed(needs), source)
        for path, leaf in has.items():
            lenient = name == "observation" and not observation_bounds
            if leaf != needs[path] and not (lenient and _same_box(leaf, needs[path])):
                thing = leaf_name(name, path)
                error = mismatch(thing, f"spec {leaf!r}", f"spec {needs[path]!r}", source)
                if name == "action" and _same_box(leaf, needs[path]):
                    raise DataError(f"{str(error).rstrip('.')}. {SAME_BOUNDS}")
                raise error


def without(observation: Spec, exclude: Excluded) -> Spec:
    hidden = _named(observation, exclude, "spec.exclude")
    kept: Spec = map_specs(observation, lambda path, leaf: None if path in hidden else leaf)
    return kept


def _named(observation: Spec, entries: Excluded, key: str) -> set[Path]:
    """The leaves of `entries`: leaves or whole branches, by dotted keys or by a list of keys."""
    leaves = [path for path, _ in observation.leaves()]
    branches = {path[:depth] for path in leaves for depth in range(1, len(path) + 1)}
    hidden: set[Path] = set()
    for entry in entries:
        if isinstance(entry, list):
            named = branches & {tuple(map(str, entry))}
        else:
            named = {branch for branch in branches if ".".join(branch) == str(entry)}
        if not named:
            hint = nearest(str(entry), map(".".join, branches))
            raise ConfigError(f"{key} names {entry}, which the observation lacks. {hint}")
        if len(named) > 1:
            choices = " or ".join(str(list(branch)) for branch in sorted(named))
            raise ConfigError(f"In {key}, {entry} is ambiguous. Write {choices}.")
        (branch,) = named
        hidden |= {path for path in leaves if path[: len(branch)] == branch}
    if len(hidden) == len(leaves):
        raise ConfigError(f"With this {key}, the policy has nothing left to observe.")
    return hidden


def _same_box(one: Spec, other: Spec) -> bool:
    boxes = all(isinstance(spec, Bounded | Unbounded) for spec in (one, other))
    return boxes and (one.shape, one.dtype) == (other.shape, other.dtype)


def _listed(leaves: dict[Path, Spec]) -> str:
    return "no keys" if () in leaves else f"leaves {['.'.join(path) for path in leaves]}"
