"""An env that a Python function makes, registered under an id that tells it from any other."""

import hashlib
import inspect
import re
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rlx.envs.gym_values import layers
from rlx.envs.inspection import checksum_of
from rlx.errors import ConfigError

NAMESPACE = "python/"
MakeEnv = Callable[..., gym.Env[Any, Any]]


def register(id: str, make: MakeEnv) -> None:
    gym.registry[id] = EnvSpec(id, make)


def function_of(id: str) -> Any:
    """None for any other kind of env."""
    return gym.registry[id].entry_point if id.startswith(NAMESPACE) and id in gym.registry else None


def id_and_modules(make: MakeEnv, kwargs: dict[str, Any]) -> tuple[str, set[str]]:
    """The id follows the function's code and the values that it uses. The modules are those that
    it and its env come from."""
    if not callable(make) or isinstance(make, gym.Env):
        raise ConfigError(
            f"env={make!r} must be a function that makes a new env, such as `lambda: "
            "gym.make(...)`. Training and evaluation each need their own."
        )
    parts = list(_parts(make, set()))
    name = re.sub(
        r"\W", "", getattr(getattr(make, "func", make), "__name__", "env"), flags=re.ASCII
    )
    digest = hashlib.sha256(repr([_text(part) for part in parts]).encode()).hexdigest()[:8]
    modules = {part.__name__ for part in parts if isinstance(part, ModuleType)}
    return f"{NAMESPACE}{name}_{digest}-v0", modules | _tried(make, kwargs)


def _tried(make: MakeEnv, kwargs: dict[str, Any]) -> set[str]:
    made = []
    for _ in range(2):
        if not isinstance(env := make(**kwargs), gym.Env):
            raise ConfigError(
                f"The function for `env` gave {env!r}, but must give one Gymnasium env. For "
                "several, use env.num_envs."
            )
        env.close()
        made.append(env)
    if made[0].unwrapped is made[1].unwrapped:
        raise ConfigError("The function for `env` gives the same env each time. Make it inside.")
    return {type(layer).__module__ for layer in layers(made[0])}


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    """What a module defines counts by its name, since the run records the module's code."""
    if isinstance(value, partial):
        for part in (value.func, *value.args, *value.keywords, *value.keywords.values()):
            yield from _parts(part, seen)
    elif not isinstance(value, type | FunctionType):
        yield value
    elif value.__module__ != "__main__" and "<" not in value.__qualname__:
        yield from (inspect.getmodule(value), value.__qualname__)
    elif id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, type):
            used = [*value.__bases__, *(x for n, x in vars(value).items() if n != "__doc__")]
        else:
            names = inspect.getclosurevars(value)
            used = [value.__code__, value.__defaults__, value.__kwdefaults__]
            used += [*names.nonlocals.values(), *names.globals.values()]
        for part in used:
            yield from _parts(part, seen)


def _text(part: Any) -> Any:
    if isinstance(part, CodeType):
        return part.co_code, part.co_names, [_text(constant) for constant in part.co_consts]
    if isinstance(part, ModuleType):
        return part.__name__
    return repr(part) if isinstance(part, gym.Space) else checksum_of(part, [])
