"""Starting quickly: torch loads only when it is needed, and then without pauses."""

import gc
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def collect_rarely() -> None:
    """Full garbage collections are a fifth of the time that torch takes to import."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)


def lazy_attributes(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A module `__getattr__`. `homes` maps each name to the module that defines it, or is it."""

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(homes[name])
        return module if homes[name] == f"{package}.{name}" else getattr(module, name)

    return load
