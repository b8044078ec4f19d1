"""Hydra's loader, which here also composes `addons`: the ones that are listed, with their keys."""

import re
from collections import Counter
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from rlx.config.imports import MODULE, import_modules, imports_of
from rlx.config.registry import ADDON
from rlx.config.search_path import LISTED, FolderSource
from rlx.errors import ConfigError, nearest

TYPED_LIST = re.compile(r"^\+*addons=(?!\{)")
TYPED_KEY = re.compile(r"\+*(addons\.([^.=]+)[^=]*)=")


class Loader(ConfigLoaderImpl):
    """A list says which add-ons run. A mapping gives their keys, and in a file it adds to the list.

    Hydra cannot merge the two, so a list travels inside the mapping, under `LISTED`.
    """

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        *more: Any,
        **rest: Any,
    ) -> DictConfig:
        mergeable = [TYPED_LIST.sub(f"++addons.{LISTED}=", each) for each in overrides]
        config = super().load_configuration(config_name, mergeable, run_mode, *more, **rest)
        if OmegaConf.is_dict(config.get("addons")) and config.addons:
            given: Any = OmegaConf.to_container(config.addons)
            names = self._listed(given, config_name, overrides)
            import_modules(imports_of(config))
            if run_mode == RunMode.RUN:  # in a sweep, some of the jobs may list it
                self._refuse_idle_keys(names, overrides)
            with open_dict(config):
                config.addons = {name: self._keys(name, given.get(name), config) for name in names}
            job = config.hydra.job
            job.override_dirname = job.override_dirname.replace(f".{LISTED}=", "=")
        return config

    def files(self, config_name: str | None, overrides: list[str]) -> list[tuple[str, str, Any]]:
        """The files that are composed, in order: each one's path, prefix of keys and content."""
        files = []
        for entry in self.compute_defaults_list(config_name, overrides, RunMode.MULTIRUN).defaults:
            path = entry.config_path or ""
            sources = [source for source in self.get_sources() if source.is_config(path)]
            if sources and isinstance(sources[0], FolderSource):
                content = OmegaConf.to_container(sources[0].load_config(path).config)
                prefix = f"{entry.package}." if entry.package else ""
                files.append((str(sources[0].file(path)), prefix, content))
        return files

    def _listed(self, given: dict[str, Any], config_name: str | None, overrides: list[str]) -> Any:
        if any(map(TYPED_LIST.match, overrides)):
            typed = given.get(LISTED)
            names = typed if isinstance(typed, list) else [] if typed in (None, "none") else [typed]
        elif any(each.lstrip("+").startswith("addons={") for each in overrides):
            names = [name for name in given if name != LISTED]
        else:
            names = []
            for _, prefix, content in self.files(config_name, overrides):
                own = {} if prefix else content.get("addons") or {}
                names = own.get(LISTED, [*names, *(name for name in own if name not in names)])
            names = [name for name in names if name in given]  # `~addons.NAME` takes one away
        if twice := [name for name, count in Counter(map(str, names)).items() if count > 1]:
            raise ConfigError(f"addons lists {twice[0]} more than once.")
        return list(map(str, names))

    def _keys(self, name: str, given: Any, config: DictConfig) -> Any:
        """The add-on's defaults, beneath what is `given`."""
        self._require_known(name)
        option = self.repository.load_config(f"{ADDON}/{name}")
        assert option is not None
        content: Any = OmegaConf.to_container(option.config)
        keys = {key: value for key, value in content.get(ADDON, content).items() if key != "name"}
        if (module := keys.pop(MODULE, None)) and module not in config.setdefault("imports", []):
            config.imports.append(module)
        return keys | given if isinstance(given, dict) else keys if given is None else given

    def _refuse_idle_keys(self, names: list[str], overrides: list[str]) -> None:
        for key, name in (typed.groups() for typed in map(TYPED_KEY.match, overrides) if typed):
            if name not in names:
                self._require_known(name)
                listed = ",".join([*names, name])
                raise ConfigError(
                    f"{key} is set, but {name} does not run. Add 'addons=[{listed}]'."
                )

    def _require_known(self, name: str) -> None:
        if name not in (known := self.get_group_options(ADDON)):
            raise ConfigError(
                f"{name} is not a known add-on. {nearest(name, known)} Your own module goes in "
                "imports."
            )
