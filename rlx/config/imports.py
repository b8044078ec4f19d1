"""Importing the user's modules that a config names."""

import importlib
import sys
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from rlx.config import registry
from rlx.errors import ConfigError, nearest
from rlx.reproducibility.imports import import_own, watch_imports

MODULE = "_module_"


def import_modules(modules: Any) -> None:
    """Imports the user's modules. The working directory is importable from here on."""
    watch_imports()
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
        importlib.invalidate_caches()
    if not isinstance(modules, list) or not all(isinstance(name, str) and name for name in modules):
        raise ConfigError(f"imports={modules} must be a list of modules, such as [my_envs].")
    for name in modules:
        if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
            raise ConfigError(f"imports has {name}, but takes a module's name, such as my_envs.")
        try:
            import_own(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise  # the module is there, and one of its own imports is not
            hint = nearest(name, (path.stem for path in Path.cwd().glob("*.py")))
            raise ConfigError(f"imports names {name}, which is not found. {hint}") from None


def imports_of(config: DictConfig) -> Any:
    plain: Any = OmegaConf.to_container(config)
    if OmegaConf.is_config(config.get("imports")):
        plain["imports"] = OmegaConf.to_container(config.imports, resolve=True)
    return with_all_imports(plain | {"imports": plain.get("imports", [])})["imports"]


def with_all_imports(config: dict[str, Any]) -> dict[str, Any]:
    """An option's file may name its own `_module_`, which no list of `imports` then replaces."""
    for group in registry.GROUPS:
        if isinstance(node := config.get(group), dict) and MODULE in node:
            config = config | {group: {k: v for k, v in node.items() if k != MODULE}}
            if isinstance(imports := config.get("imports"), list) and node[MODULE] not in imports:
                config["imports"] = [*imports, node[MODULE]]
    return config
