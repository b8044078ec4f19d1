"""Composing overrides, experiment files and defaults into one config, with Hydra."""

import copy
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from rlx.config import limits, registry, validate
from rlx.config.imports import import_modules, imports_of, with_all_imports
from rlx.config.loader import Loader
from rlx.config.paths import with_absolute_paths
from rlx.config.search_path import (
    EXPERIMENT,
    SHIPPED_ROOT,
    FolderSource,
    ProjectSource,
    RegistrySource,
)
from rlx.config.secrets import env_resolver, withheld
from rlx.errors import ConfigError, UserError, install_hint, nearest
from rlx.reproducibility.imports import freeze
from rlx.store.folder import unique_name
from rlx.util.config_keys import within
from rlx.util.schedule import schedule_of

ROOT = "config"
LAUNCHER_EXTRAS = ("joblib", "ray", "submitit")
OVERRIDE = re.compile(r"(?P<prefix>\+\+|\+|~)?(?P<key>[^=]*)(?P<value>=.*)?", re.DOTALL)


def compose(overrides: Sequence[str] = ()) -> DictConfig:
    """The checked config for these overrides, as the command line would make it."""
    if isinstance(overrides, str):
        raise ConfigError(f"rlx.compose takes a list of overrides, such as [{overrides!r}].")
    freeze(None)  # a run that was opened before may have brought its own code
    composer = Composer(overrides)
    config = composer.compose()
    checked = settle(config, composer.origin)
    with open_dict(config):
        del config["hydra"]
    if not OmegaConf.is_interpolation(config, "steps"):
        config.steps = checked["steps"]
    return config


def settle(config: DictConfig, origin: validate.Origin = validate.nowhere) -> dict[str, Any]:
    """A composed config as plain values: imported, resolved and checked."""
    check_keys(config := _over_shipped_root(config), origin)
    with explained():
        own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        resolved: Any = OmegaConf.to_container(own, resolve=True, throw_on_missing=True)
        changes_directory = bool(OmegaConf.select(config, "hydra.job.chdir"))
    checked = validate.check_values(with_all_imports(resolved), origin)
    return withheld(config, with_absolute_paths(checked, changes_directory))


def import_named(config: DictConfig) -> None:
    with explained():
        imports = imports_of(config)
    import_modules(imports)


def check_keys(config: DictConfig, origin: validate.Origin) -> None:
    whole: Any = OmegaConf.to_container(config)
    limits.check_expansion(whole)
    import_named(config)
    own = {key: node for key, node in whole.items() if key != "hydra"}
    validate.check_keys(with_all_imports(own), origin)


def install() -> None:
    """Tells Hydra and OmegaConf about rlx's sources and resolvers. Harmless to repeat."""
    version.setbase("1.3")
    setup_globals()
    for source in (FolderSource, ProjectSource, RegistrySource):
        SourcesRegistry.instance().register(source)
    OmegaConf.register_new_resolver("oc.env", env_resolver, replace=True)
    OmegaConf.register_new_resolver("rlx.unique", unique_name, replace=True, use_cache=True)
    OmegaConf.register_new_resolver("rlx.share", _share, replace=True)
    OmegaConf.register_new_resolver("rlx.last", _last, replace=True)


class Composer:
    """`folders` come first, then the user's project, then what is shipped or registered."""

    def __init__(
        self,
        overrides: Sequence[str],
        folders: Sequence[str] = (),
        name: str = ROOT,
        project: Path | None = None,
    ) -> None:
        install()
        self.project = project or Path.cwd()
        self.folders, self.name = [os.path.abspath(folder) for folder in folders], name  # noqa: PTH100
        for folder in self.folders:
            if not Path(folder).is_dir():
                raise ConfigError(f"The config folder {folder} does not exist.")
        self.loader = Loader(self._search_path("registered"))
        self.typed = list(overrides)
        self.overrides = [self._rewritten(override) for override in overrides]

    def compose(self, mode: RunMode = RunMode.RUN) -> DictConfig:
        config = _over_shipped_root(self._loaded(mode))
        whole: Any = OmegaConf.to_container(config)
        limits.check_expansion(whole)
        return config

    def _loaded(self, mode: RunMode) -> DictConfig:
        with explained(self):
            with suppress(MissingConfigException):
                return self.loader.load_configuration(self.name, self.overrides, mode)
            # The option may be one that the config's own imports register.
            lenient = Loader(self._search_path("any"))
            import_modules(imports_of(lenient.load_configuration(self.name, self.overrides, mode)))
            return self.loader.load_configuration(self.name, self.overrides, mode)

    def unresolved(self) -> dict[str, Any]:
        config: Any = OmegaConf.to_container(self.compose())
        return {key: value for key, value in config.items() if key != "hydra"}

    def check_keys(self) -> None:
        check_keys(self.compose(), self.origin)

    def parse(self, overrides: Sequence[str]) -> list[Override]:
        with explained(self):
            return OverridesParser.create(self.loader).parse_overrides(list(overrides))

    def apply(self, overrides: Sequence[str], config: DictConfig) -> None:
        with explained(self):
            self.loader._apply_overrides_to_config(self.parse(overrides), config)

    def with_overrides(self, overrides: Sequence[str]) -> "Composer":
        return Composer(overrides, self.folders, self.name, self.project)

    def axes(self, more: Sequence[str] = ()) -> list[list[str]]:
        """For each key of `more` and then of the overrides, an override for each of its values."""
        parsed = self.parse([*map(self._rewritten, more), *self.overrides])
        for override in (override for override in parsed if override.is_interval_sweep()):
            raise ConfigError(
                f"{override.key_or_group} has an interval, which a grid cannot span. List its "
                "values, or add hydra/sweeper=optuna."
            )
        limits.check_grid(parsed)
        with explained(self):
            (grid,) = BasicSweeper.split_arguments(parsed, max_batch_size=None)
        return [list(dict.fromkeys(column)) for column in zip(*grid, strict=True)]

    def options(self, group: str) -> list[str]:
        return self.loader.get_group_options(group)

    def origin(self, key: str) -> str | None:
        for override in reversed(self.typed):
            parts = _parts(override)
            is_choice = parts["key"] in (*registry.GROUPS, EXPERIMENT) and "{" not in override
            if not is_choice and (within(key, parts["key"]) or within(parts["key"], key)):
                return f"the override {override.removeprefix('++')}"
        return next((file for file, nodes in reversed(self.files) if key in nodes), None)

    def refuse_clashes(self) -> None:
        """Names a list that stands where an earlier file has a mapping, or the reverse."""
        earlier: dict[str, Any] = {}
        for file, nodes in self.files:
            for key, node in nodes.items():
                if {type(node), type(earlier.get(key))} == {list, dict}:
                    wanted = "a list" if isinstance(node, dict) else "`name: value` lines"
                    raise ConfigError(f"{key} (from {file}) must be {wanted}.") from None
            earlier |= nodes

    @cached_property
    def files(self) -> list[tuple[str, dict[str, Any]]]:
        """The files that are composed, in order, each with all its nodes by dotted key."""
        files = self.loader.files(self.name, self.overrides)
        return [(file, dict(_nodes(content, prefix))) for file, prefix, content in files]

    def _search_path(self, registry_scope: str) -> Any:
        path = create_config_search_path(None)
        places = [f"{FolderSource.scheme()}://{folder}" for folder in self.folders]
        places += [f"{ProjectSource.scheme()}://{root}" for root in (self.project, SHIPPED_ROOT)]
        for place in [*places, f"{RegistrySource.scheme()}://{registry_scope}"]:
            path.prepend("rlx", place, anchor=SearchPathQuery(provider="schema"))
        return path

    def _rewritten(self, override: str) -> str:
        """Lets any key be set without a plus: rlx's own check then names the unknown ones."""
        parts = _parts(override)
        if parts["prefix"] == "~" or parts["key"].startswith("hydra") or not parts["value"]:
            return override
        setting = parts["key"] + parts["value"]
        if parts["key"].partition(".")[0] == registry.ADDON:
            raise ConfigError(f"Write addons=[NAME] and addons.NAME.KEY=VALUE, not {setting}.")
        if parts["key"] == EXPERIMENT:
            return f"+{setting}"
        if (group := parts["key"].removesuffix(".name")) in registry.GROUPS:
            if group != parts["key"]:
                raise ConfigError(
                    f"To choose an option, write {group}{parts['value']}, not {setting}."
                )
            return f"++{setting}" if parts["value"].startswith("={") else setting
        is_group = self.loader.repository.group_exists(parts["key"].partition("@")[0])
        return override if is_group else f"++{setting}"


@contextmanager
def explained(composer: Composer | None = None) -> Iterator[None]:
    """Hydra's and OmegaConf's errors as one message each."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        if composer is None or not group:
            raise ConfigError(str(error).partition("\n\n")[0]) from None
        if (meant := group.removeprefix(f"{EXPERIMENT}/")) != group and meant in registry.GROUPS:
            mend = validate.how_to_choose(meant, name)
            raise ConfigError(f"An experiment has `- {meant}: {name}`. {mend}") from None
        if group.removeprefix(f"{EXPERIMENT}/") in (registry.ADDON, "addons"):
            raise ConfigError(
                f"Add-ons are not under `defaults:`. Write `addons: [{name}]`."
            ) from None
        if group == "hydra/launcher" and (extra := name.partition("_")[0]) in LAUNCHER_EXTRAS:
            raise ConfigError(f"{group}={name} is not installed. {install_hint(extra)}") from None
        hint = {"env": f" For a Gymnasium id, write env.id={name}."}.get(group, "")
        choices = nearest(name, composer.options(group))
        raise ConfigError(f"{group}={name} is not a known option. {choices}{hint}") from None
    except OverrideParseException as error:
        raise ConfigError(
            f"The override {error.override.lstrip('+')} cannot be read. Write key=value, and put a "
            """value with special characters in quotes, as in 'key="a=é"'."""
        ) from None
    except RecursionError:
        chosen = f" of {' '.join(composer.typed)}" if composer and composer.typed else ""
        raise ConfigError(
            f"The config{chosen} never ends: files list each other under `defaults:`, or keys "
            "interpolate each other."
        ) from None
    except MissingMandatoryValue as error:
        raise ConfigError(f"{error.full_key} has no default. Give it a value.") from None
    except (HydraException, OmegaConfBaseException) as error:
        if isinstance(error.__cause__ or error.__context__, UserError):
            raise (error.__cause__ or error.__context__ or error) from None
        if composer is not None and "Cannot merge" in str(error):
            composer.refuse_clashes()
        text = str(error).replace("++", "").partition("\n    full_key")[0].strip()
        key = getattr(error, "full_key", None)
        raise ConfigError(f"{key}: {text}" if key else text) from None


def _share(fraction: float, total: Any) -> Any:
    """`${rlx.share:0.1,${steps}}`. A bad total is passed on, for the check to name its own key."""
    return (
        max(round(fraction * total), 1)
        if isinstance(total, int | float) and total < 1e30
        else total
    )


def _last(value: Any) -> Any:
    """`${rlx.last:${algo.gamma}}`: the number itself, or the one that its schedule ends at."""
    with suppress(ConfigError):  # the check names its own key
        if OmegaConf.is_config(value):
            return schedule_of(OmegaConf.to_container(value, resolve=True), "").values[-1]
    return value


def _over_shipped_root(config: DictConfig) -> DictConfig:
    """A user's own root config need not have every key and group."""
    root, given = validate.shipped("config"), OmegaConf.to_container(config)
    assert isinstance(given, dict)
    options = {group: name for entry in root["defaults"][1:] for group, name in entry.items()}
    lacking = {key: root[key] for key in root.keys() - given.keys() - {"defaults", "hydra"}}
    for group in registry.GROUPS - given.keys():
        content = validate.shipped(f"{group}/{options[group]}")
        lacking[group] = {k: v for k, v in content.get(group, content).items() if k != "defaults"}
    for section in (s for s in validate.SECTIONS if isinstance(given.get(s), dict)):
        if keys := root[section].keys() - given[section].keys():
            lacking[section] = {key: root[section][key] for key in keys}
    if lacking:
        with open_dict(config := copy.deepcopy(config)):
            config.merge_with(lacking)
    return config


def _parts(override: str) -> dict[str, Any]:
    match = OVERRIDE.fullmatch(override)
    assert match is not None
    return match.groupdict()


def _nodes(content: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, node in content.items() if isinstance(content, dict) else ():
        yield f"{prefix}{key}", node
        yield from _nodes(node, f"{prefix}{key}.")
