"""A finished or unfinished run's config: whether to trust it, and overriding it."""

import copy
import re
from collections.abc import Sequence
from typing import Any, Literal

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from rlx.config import registry, validate
from rlx.config.compose import Composer, explained
from rlx.config.imports import import_modules
from rlx.config.paths import absolute_folders
from rlx.config.secrets import withheld
from rlx.errors import ConfigError
from rlx.store.code import is_own_code, latest_code, read_code, use_code
from rlx.store.folder import RunFolder
from rlx.util.config_keys import env_ids, env_modules, targets, within
from rlx.util.secrets import PLACEHOLDER, marks, read

GYMNASIUM_WRAPPER = re.compile(r"gymnasium\.wrappers\.([a-z_]+\.)?[A-Z]\w*")
# It writes, and can delete, wherever its arguments say.
UNSAFE_WRAPPERS = ("RecordVideo",)
WhichCode = Literal["own", "at hand"]
"""The copy in the run's folder, or what this process imports anyway."""


def stored_config(folder: RunFolder, trust: bool, code: WhichCode = "own") -> dict[str, Any]:
    """The run's config with its modules imported and its keys checked."""
    config = folder.read_config()
    if code == "own" and _foreign_code(config):
        _use_own_code(folder, trust)
    config = _admitted(config, folder, trust)
    if any(env_id.startswith("python/") for env_id in env_ids(config)):
        from rlx.store.env_function import load_function

        load_function(folder, trust)
    return config


def _use_own_code(folder: RunFolder, trust: bool) -> None:
    """A job and a stranger's run use their copy. Other runs do for modules that have gone."""
    recorded, is_own = read_code(latest_code(folder.path)), folder.is_own()
    if trust or (is_own and is_own_code(recorded)):
        import_modules([])
        use_code(recorded, only_if_absent=is_own and not folder.job.exists())


def stored_job(folder: RunFolder, trust: bool) -> dict[str, Any]:
    """As `stored_config`, for a sweep's job that has not started."""
    return _admitted(folder.read_job()["config"], folder, trust)


def _admitted(config: dict[str, Any], folder: RunFolder, trust: bool) -> dict[str, Any]:
    # A plain config leaves the working directory off the path, since that may be the run's folder.
    if foreign := _foreign_code(config):
        if not (trust or folder.is_own()):
            raise ConfigError(
                f"{folder.path} was made elsewhere, and its config names code beyond rlx and "
                f"Gymnasium: {', '.join(foreign)}. To run it, pass --trust (trust=True in Python)."
            )
        import_modules(config.get("imports", []))
    validate.check_keys(config, lambda _: str(folder.config))
    return config


def overridden(
    config: dict[str, Any], overrides: Sequence[str], allowed: Sequence[str], command: str
) -> dict[str, Any]:
    """The config with `overrides`, which may change only keys in or under those `allowed`."""
    changed = copy.deepcopy(config)
    with explained():
        parsed = OverridesParser.create().parse_overrides(list(overrides))
    # Choices of options go first, as they do in Hydra.
    for override in sorted(parsed, key=lambda o: o.key_or_group not in registry.GROUPS):
        key, before = override.key_or_group, copy.deepcopy(changed)
        if override.is_delete() or override.is_sweep_override():
            raise ConfigError(f"`rlx {command}` takes key=value, but not {override.input_line}.")
        if key == "addons":
            raise _cannot_change(command, key, allowed)
        if key in registry.GROUPS:
            _choose(changed, key, str(override.value()))
        else:
            _assign(changed, key, override.value())
        if key == "dataset.id":
            changed["dataset"]["id"] = absolute_folders(changed["dataset"]["id"])
        validate.check_keys(changed, lambda _, o=override: f"the override {o.input_line}")  # type: ignore[misc]
        if changed != before and not within(key, *allowed):
            raise _cannot_change(command, key, allowed)
    for name in PLACEHOLDER.findall(" ".join(overrides)):
        read(name)  # which refuses one that is not set
        changed["secrets"] = marks([name]) | changed["secrets"]
    typed = {override.key_or_group for override in parsed}
    if "checkpoint.best_is" not in typed and (
        changed["checkpoint"]["best_by"] != config["checkpoint"]["best_by"]
    ):
        changed["checkpoint"]["best_is"] = None  # it was that of the other metric
    was, now = (each["env"].get("vector") for each in (config, changed))
    if command == "resume" and was != now and "native" in (was, now):
        raise ConfigError(f"`rlx resume` cannot change env.vector from {was} to {now}.")
    if _foreign_code(changed) != _foreign_code(config):
        import_modules([])  # the user names a module of their own
    return changed


def _cannot_change(command: str, key: str, allowed: Sequence[str]) -> ConfigError:
    return ConfigError(f"`rlx {command}` cannot change {key}. It can change: {', '.join(allowed)}.")


def _choose(config: dict[str, Any], group: str, name: str) -> None:
    if config[group]["name"] == name:
        return
    if group == "device":  # its other keys hold what was chosen, which an exact resume needs
        config[group]["name"] = name
    else:
        composed = Composer([f"{group}={name}"]).compose()
        chosen = withheld(composed, {group: OmegaConf.to_container(composed[group], resolve=True)})
        config |= chosen | {"secrets": config["secrets"] | chosen["secrets"]}


def _assign(config: dict[str, Any], key: str, value: Any) -> None:
    *parents, last = key.split(".")
    for parent in parents:
        if config.get(parent) is None:
            config[parent] = {}
        config = config[parent]
        if not isinstance(config, dict):
            raise ConfigError(f"{key} is not a known key.")
    config[last] = value


def _foreign_code(config: dict[str, Any]) -> list[str]:
    named = [
        name
        for name in targets(config)
        if not GYMNASIUM_WRAPPER.fullmatch(name) or name.endswith(UNSAFE_WRAPPERS)
    ]
    modules = tuple(env_modules(config))
    imports = [str(config["imports"])] if config.get("imports") else []
    imports += [f"the variable {name}" for name in config.get("secrets") or ()]
    return imports + named + [each for each in env_ids(config) if each.startswith(modules)]


def keyword_arguments(words: Sequence[str]) -> dict[str, Any]:
    """Words such as `size=4`, with their values as an override's."""
    with explained():
        parsed = OverridesParser.create().parse_overrides(list(words))
    if odd := [each.input_line for each in parsed if each.is_sweep_override()]:
        raise ConfigError(f"{odd[0]} has several values. For a list, write them in brackets.")
    return {each.key_or_group: each.value() for each in parsed}
