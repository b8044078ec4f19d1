"""Where Hydra finds options: folders of YAML files, and the registry."""

from collections import Counter
from pathlib import Path
from typing import Any

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigLoadError, ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlx.config import registry
from rlx.errors import ConfigError
from rlx.util.yaml import read_yaml

EXPERIMENT = "experiment"
LISTED = "_list_"  # in `addons`, if they were given as a list
SUFFIXES = (".yaml", ".yml")
_PACKAGE = Path(__file__).parents[1]
# A wheel has `conf` inside the package, and a checkout beside it.
SHIPPED_ROOT = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent


class FolderSource(ConfigSource):
    """A folder with a subfolder a group, as `--config-dir` names one."""

    @staticmethod
    def scheme() -> str:
        return "rlx-folder"

    def place(self, config_path: str) -> Path:
        return Path(self.path) / config_path

    def file(self, config_path: str) -> Path | None:
        place = self.place(_stem(config_path))
        found = [path for path in _yaml_files(place.parent) if path.stem == place.name]
        if len(found) > 1:
            raise ConfigError(f"Both {found[0]} and {found[1]} exist. Remove one.")
        return found[0] if found else None

    def load_config(self, config_path: str) -> ConfigResult:
        if (path := self.file(config_path)) is None:
            raise ConfigLoadError(f"Config not found: {config_path}")
        content, package = read_yaml(path)
        if config_path.startswith(f"{EXPERIMENT}/"):
            if not content:
                raise ConfigError(f"{path} is empty, so it would run the defaults. Was it saved?")
            package = package or "_global_"
        if "addons" in content:
            content["addons"] = _as_mapping(content["addons"], path)
        if isinstance(defaults := content.get("defaults"), list):
            _check_defaults(path, defaults)
        if isinstance(defaults, list) and "_self_" not in defaults:
            # A file's own values win over what it builds on. Hydra wants overrides last.
            plain = [entry for entry in defaults if not _is_override(entry)]
            content["defaults"] = [*plain, "_self_", *filter(_is_override, defaults)]
        try:
            config = OmegaConf.create(content)
        except OmegaConfBaseException as error:
            raise ConfigError(f"{path}: {str(error).splitlines()[0]}") from None
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return self.place(config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return self.file(config_path) is not None

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        folder = self.place(config_path)
        groups = {path.name for path in folder.glob("[!.]*") if path.is_dir()}
        options = {path.stem for path in _yaml_files(folder)}
        return _filtered(groups, options, results_filter)


class ProjectSource(FolderSource):
    """A folder with `conf/GROUP/` and `experiments/` in it: the user's, or rlx's own."""

    @staticmethod
    def scheme() -> str:
        return "rlx-project"

    def place(self, config_path: str) -> Path:
        group, _, rest = config_path.partition("/")
        root = Path(self.path)
        return root / "experiments" / rest if group == EXPERIMENT else root / "conf" / config_path


class RegistrySource(ConfigSource):
    """Registered components that have no file, published from their signatures.

    With the path `any` it has an empty option of every name, so that a config whose options are
    not registered yet can be composed far enough to read its `imports`.
    """

    @staticmethod
    def scheme() -> str:
        return "rlx-registry"

    def load_config(self, config_path: str) -> ConfigResult:
        group, _, name = _stem(config_path).partition("/")
        content: dict[str, Any] = {group: {"name": name}}
        if name in registry.registered(group):
            for key, parameter in registry.parameters(group, name).items():
                required = parameter.default is parameter.empty
                content[group][key] = "???" if required else parameter.default
            if group == "algo":
                learns_from = getattr(registry.component(group, name), "learns_from", "")
                content["defaults"] = ["_self_", *BROUGHT.get(learns_from, [])]
        try:
            config = OmegaConf.create(content)
        except OmegaConfBaseException as error:
            reason = str(error).splitlines()[0]
            raise ConfigError(
                f"The defaults of {group}={name} must be plain values: {reason}"
            ) from None
        return ConfigResult(self.provider, self.full_path(), config, {"package": "_global_"})

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return config_path in registry.OPEN

    def is_config(self, config_path: str) -> bool:
        group, _, name = _stem(config_path).partition("/")
        if group not in registry.OPEN or not name:
            return False
        return self.path == "any" or name in registry.registered(group)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return _filtered(set(), set(registry.registered(config_path)), results_filter)


BROUGHT = {
    "replay": [{"override /buffer": "replay"}],
    "dataset": [{"override /buffer": "memmap"}, {"override /env": "dataset"}],
}


def _as_mapping(addons: Any, path: Path) -> dict[str, Any]:
    if isinstance(addons, list) and all(isinstance(name, str) for name in addons):
        return {LISTED: addons} | {name: {} for name in addons}
    if isinstance(addons, dict) and all(isinstance(keys, dict) for keys in addons.values()):
        return addons
    raise ConfigError(
        f"In {path}, addons must be a list of names, such as [rnd], or names with their keys, such "
        "as `rnd: {weight: 0.1}` or `rnd: {}`."
    )


def _check_defaults(path: Path, defaults: list[Any]) -> None:
    names = [_stem(entry) for entry in defaults if isinstance(entry, str)]
    if path.stem in names:
        raise ConfigError(
            f"{path} lists itself under `defaults:`. To build on a shipped file, give yours "
            "another name."
        )
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ConfigError(f"{path} lists {twice[0]} more than once under `defaults:`.")


def _yaml_files(folder: Path) -> list[Path]:
    named = (path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES)
    return sorted(filter(Path.is_file, named))


def _stem(config_path: str) -> str:
    return config_path.removesuffix(".yaml").removesuffix(".yml")


def _is_override(entry: Any) -> bool:
    return isinstance(entry, dict) and any(str(key).startswith("override ") for key in entry)


def _filtered(groups: set[str], options: set[str], wanted: ObjectType | None) -> list[str]:
    kinds = {ObjectType.GROUP: groups, ObjectType.CONFIG: options}
    return sorted(kinds.get(wanted, groups | options) if wanted else groups | options)
