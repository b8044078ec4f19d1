"""What `env.id` names: an env of PettingZoo's registry, a module, or a module's function."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Literal

import gymnasium as gym

from rlx.errors import ConfigError, install_hint, nearest
from rlx.reproducibility.imports import import_own

Interface = Literal["auto", "parallel", "aec"]
FUNCTIONS = {"parallel": "parallel_env", "aec": "env"}  # as PettingZoo's modules name them


def found(env_id: str, interface: Interface) -> tuple[str, Callable[..., Any]]:
    """The id in full, and what makes the env. `auto` prefers the parallel interface."""
    for package in ["pettingzoo", *["mpe2"] * env_id.startswith(("mpe/", "mpe2"))]:
        if find_spec(package) is None:
            raise ConfigError(f"env.id={env_id} needs {package}. {install_hint('pettingzoo')}")
    kinds: list[str] = list(FUNCTIONS) if interface == "auto" else [interface]
    name, colon, function = env_id.partition(":")
    if (module := _imported(name)) is None and colon:
        hint = " Leave out the .py." if name.endswith(".py") else ""
        raise ConfigError(f"env.id={env_id} names the module {name}, which is absent.{hint}")
    if module is None:
        return _registered(env_id, kinds)
    if not colon:
        for maker in filter(None, (getattr(module, FUNCTIONS[kind], None) for kind in kinds)):
            return env_id, maker
        wanted = " or ".join(FUNCTIONS[kind] for kind in kinds)
        raise ConfigError(f"The module {name} has no function {wanted}. Write env.id={name}:NAME.")
    if callable(maker := getattr(module, function, None)):
        return env_id, maker
    if function in gym.registry:
        from rlx.envs.games.tuples import FromTuples

        return env_id, partial(FromTuples, function)
    own = [each for each, value in vars(module).items() if callable(value) and each[0] != "_"]
    full, maker = _registered(function, kinds, own)
    return f"{name}:{full}", maker


def _imported(name: str) -> ModuleType | None:
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            import_own(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            return None
        raise  # the module is there, and one of its own imports is not
    return import_module(name)


def _registered(
    name: str, kinds: list[str], others: list[str] | None = None
) -> tuple[str, Callable[..., Any]]:
    """It may lack its namespace and its version, and have `_v` for `-v`."""
    import pettingzoo

    if "/" not in name or name.startswith("mpe/"):
        _imported("mpe2")  # which registers its envs
    registries = {"parallel": pettingzoo.parallel_registry, "aec": pettingzoo.aec_registry}
    for kind in kinds:
        if specs := [spec for spec in registries[kind].values() if name in _spellings(spec)]:
            newest = max(specs, key=lambda spec: spec.version or 0)
            make: Any = pettingzoo.make
            return newest.id, partial(make, kind, newest.id)
    if len(kinds) == 1:
        _registered(name, list(FUNCTIONS), others)
        raise ConfigError(f"{name} has no {kinds[0]} interface. Use env.interface=auto.")
    if name in gym.registry:
        raise ConfigError(f"{name} is a Gymnasium env. Use env=gym.")
    hint = nearest(name, others or registries["aec"])
    raise ConfigError(
        f"env.id names {name}, which is no PettingZoo env, module or module:function. {hint}"
    )


def _spellings(spec: Any) -> list[str]:
    stems = spec.name, f"{spec.namespace}/{spec.name}"
    return [stem + end for stem in stems for end in ("", f"-v{spec.version}", f"_v{spec.version}")]
