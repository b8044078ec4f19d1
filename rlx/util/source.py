"""What a class's source says about its attributes. Without the source, it says nothing."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from types import FunctionType


def methods(owner: type) -> Iterator[tuple[FunctionType, ast.FunctionDef]]:
    """Those of its bases first."""
    for base in reversed(owner.__mro__):
        for method in vars(base).values():
            if isinstance(method, FunctionType) and (node := _parsed(method)):
                yield inspect.unwrap(method), node


@cache
def written_later(owner: type) -> set[str]:
    """The attributes that any method but `__init__` assigns, or changes as `x.fill_()` does."""
    written = set()
    for _, method in methods(owner):
        for node in ast.walk(method) if method.name != "__init__" else ():
            match node:
                case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                    written.add(own_attribute(node))
                case ast.Call(func=ast.Attribute(attr=name, value=changed)) if name.endswith("_"):
                    written.add(own_attribute(changed))
    return {name for name in written if name}


def own_attribute(node: ast.AST) -> str | None:
    """`x` for `self.x`, and also for `self.x.y[0]`."""
    match node:
        case ast.Attribute(value=ast.Name(id="self"), attr=name):
            return name
        case ast.Attribute(value=inner) | ast.Subscript(value=inner):
            return own_attribute(inner)
    return None


@cache
def _parsed(function: FunctionType) -> ast.FunctionDef | None:
    with suppress(OSError, SyntaxError):
        node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        return node if isinstance(node, ast.FunctionDef) else None
    return None
