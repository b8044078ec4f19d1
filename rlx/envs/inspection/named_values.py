"""What an env's code refers to by name, outside its instance."""

import linecache
import re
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
    """For `np.random.rand`, it gives both modules and the function.

    The code lists its names, and only its source tells `np.random` from `self.rng.random`. Without
    the source any name may follow any module: finding too much costs only time.
    """
    names, lines = code.co_names, {line for *_, line in code.co_lines() if line}
    source = "".join(linecache.getline(code.co_filename, line) for line in sorted(lines))
    has_source = all(name in source for name in names)
    outer = {name: scope[name] for name in names if name in scope and name not in code.co_varnames}
    pending, found = [(r"(?<![\w.])", outer)], []
    for prefix, held in pending:
        for name in filter(held.__contains__, names):
            if not has_source or re.search(rf"{prefix}{name}\b", source):
                found.append((name, value := held[name]))
                # Without the source, modules that import each other would go round for ever.
                is_module = type(value) is ModuleType
                if is_module and (has_source or all(vars(value) is not x for _, x in pending)):
                    pending.append((rf"{prefix}{name}\s*\.\s*", vars(value)))
    # In the order of their first use, which decides each generator's seed.
    yield from (value for _, value in sorted(found, key=lambda each: names.index(each[0])))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _loaded_by(constant, scope)
