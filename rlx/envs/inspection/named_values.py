"""What an env's code refers to by name, outside its instance."""

import dis
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from rlx.envs.inspection.attributes import held_by, is_foreign
from rlx.reproducibility.imports import is_installed


@cache
def named_by(root: Any) -> list[Any]:
    """The class attributes and globals that a class or function uses, also through its helpers.

    It follows helpers in the same package and in the user's own files, but not into libraries.
    """
    found, pending = {id(root): root}, [root]
    while pending:
        for value in _named_in(pending.pop(0)):
            if id(value) not in found:
                found[id(value)] = value
                if type(value) is FunctionType or issubclass(type(value), type):
                    pending += [value] * _is_helper(value, root)
    return list(found.values())


@cache
def shared_by_instances(kind: type) -> dict[int, Any]:
    """What the class, its module or a default argument holds, by id."""
    return {id(value): value for value in held_by(named_by(kind))}


def _is_helper(value: Any, root: Any) -> bool:
    package, own = (str(each.__module__).partition(".")[0] for each in (value, root))
    file = getattr(sys.modules.get(package), "__file__", None)
    place = Path(str(file).removesuffix("/__init__.py"))
    return is_foreign(value) and (package == own or (file is not None and not is_installed(place)))


def _named_in(owner: Any) -> Iterator[Any]:
    if isinstance(owner, FunctionType):
        yield from _loaded_by(owner.__code__, owner.__globals__)
        return
    yield from owner.__bases__
    for value in vars(owner).values():
        if isinstance(value, staticmethod | classmethod):
            value = value.__func__
        yield value.fget if isinstance(value, property) else value


def _loaded_by(code: CodeType, scope: dict[str, Any]) -> Iterator[Any]:
    """For `np.random.rand`, it gives both modules and the function."""
    value = None
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield (value := scope.get(instruction.argval))
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and type(value) is ModuleType:
            yield (value := vars(value).get(instruction.argval))
        elif instruction.opname != "EXTENDED_ARG":
            value = None
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _loaded_by(constant, scope)
