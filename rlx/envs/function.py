"""An env that a Python function makes, registered under an id that tells it from any other."""

import dis
import hashlib
import inspect
import io
import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rlx.envs.gym_values import layers
from rlx.envs.inspection import checksum_of
from rlx.errors import ConfigError

NAMESPACE = "python/"
READS = "LOAD_GLOBAL", "LOAD_NAME"
MakeEnv = Callable[..., gym.Env[Any, Any]]


def register(id: str, make: MakeEnv) -> None:
    gym.registry[id] = EnvSpec(id, make)


def function_of(id: str) -> Any:
    """None for any other kind of env."""
    return gym.registry[id].entry_point if id.startswith(NAMESPACE) and id in gym.registry else None


def adopted(make: MakeEnv, kwargs: dict[str, Any]) -> tuple[str, set[str]]:
    """Registers it. Gives its id, which follows its code and the values that it uses, and the
    modules that it and its env come from."""
    if not callable(make) or isinstance(make, gym.Env):
        raise ConfigError(
            f"env={make!r} must be a function that makes a new env, such as `lambda: "
            "gym.make(...)`. Training and evaluation each need their own."
        )
    name = getattr(getattr(make, "func", make), "__name__", "env")
    env = _tried(make, kwargs)
    inner = gym.registry.get(getattr(env.unwrapped.spec, "id", ""))
    if inner is not None and not str(inner.entry_point).startswith(("gymnasium.", "ale_py.")):
        make = partial(_with_registered, make, inner)  # perhaps by the notebook itself
    parts = list(_parts(make, set()))
    digest = hashlib.sha256(repr([_text(part) for part in parts]).encode()).hexdigest()[:8]
    id = f"{NAMESPACE}{re.sub(r'[^A-Za-z0-9_]', '', name)}_{digest}-v0"
    with suppress(Exception):  # the run says so when it cannot keep the function
        make = unpickled(cloudpickle.dumps(make))  # a copy, which later cells do not change
    register(id, make)
    modules = {part.__name__ for part in parts if isinstance(part, ModuleType)}
    return id, modules | {type(layer).__module__ for layer in layers(env)}


def unpickled(content: bytes) -> Any:
    return _WithNewClasses(io.BytesIO(content)).load()


class _WithNewClasses(pickle.Unpickler):
    """cloudpickle would write a class's stored methods into the class that the notebook has."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name == "_make_skeleton_class":
            return lambda *given: found(*given[:4], None, *given[5:])  # without its tracking id
        return found


def _with_registered(make: MakeEnv, registration: EnvSpec, /, **kwargs: Any) -> gym.Env[Any, Any]:
    before = gym.registry.get(registration.id, registration)
    gym.registry[registration.id] = registration
    try:
        return make(**kwargs)
    finally:
        gym.registry[registration.id] = before


def _tried(make: MakeEnv, kwargs: dict[str, Any]) -> gym.Env[Any, Any]:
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
    return made[0]


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    """What a module defines counts by its name, since the run records the module's code."""
    is_code = isinstance(value, type | FunctionType)
    if is_code and value.__module__ != "__main__" and "<" not in value.__qualname__:
        yield from (inspect.getmodule(value), value.__qualname__)
    elif (used := _used_by(value)) is None:
        yield value
    elif id(value) not in seen:
        seen.add(id(value))
        for part in used:
            yield from _parts(part, seen)


def _used_by(value: Any) -> list[Any] | None:
    match value:
        case partial():
            return [value.func, *value.args, *value.keywords, *value.keywords.values()]
        case EnvSpec():
            return [value.entry_point, value.max_episode_steps, value.kwargs]
        case type():
            return [*value.__bases__, *(x for name, x in vars(value).items() if name != "__doc__")]
        case property():
            return [value.fget, value.fset]
        case staticmethod() | classmethod():
            return [value.__func__]
        case MethodType():
            return [value.__func__, type(value.__self__), value.__self__]
        case FunctionType():
            named = [value.__globals__.get(name) for name in _names(value.__code__)]
            held = inspect.getclosurevars(value).nonlocals.values()
            return [value.__code__, value.__defaults__, value.__kwdefaults__, *held, *named]
    return None


def _names(code: CodeType) -> Iterator[str]:
    """The globals that it reads, in its inner functions too."""
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in READS)
    for inner in code.co_consts:
        yield from _names(inner) if isinstance(inner, CodeType) else ()


def _text(part: Any) -> Any:
    if isinstance(part, CodeType):
        return part.co_code, part.co_names, [_text(constant) for constant in part.co_consts]
    if isinstance(part, ModuleType):
        return part.__name__
    return repr(part) if isinstance(part, gym.Space) else checksum_of(part, [])
