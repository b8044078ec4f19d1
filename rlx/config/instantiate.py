"""The one constructor: a checked config goes to Hydra, with the registry's targets filled in."""

import sys
from functools import partial
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate

from rlx.config import registry
from rlx.config.scheduled_keys import with_schedules
from rlx.errors import ConfigError, nearest
from rlx.util.config_keys import targets
from rlx.util.deferred import Deferred
from rlx.util.secrets import revealed, with_texts


def instantiated(target: Any, config: dict[str, Any], keys: list[str]) -> Any:
    """`target`, called with the config's `keys`."""
    from rlx.envs.games.teams import AgentSettings
    from rlx.evaluation.episodes import EvalSettings
    from rlx.run.parts import CheckpointSettings
    from rlx.run.stopping import StopSettings

    for name in targets({key: config[key] for key in keys}):
        _require_importable(name)
    sections = {
        "agents": AgentSettings,
        "eval": EvalSettings,
        "checkpoint": CheckpointSettings,
        "stop": StopSettings,
    }
    literal = partial(with_texts, change=partial(_literal, secrets=config["secrets"]))
    node = {"_target_": target, "_convert_": "all"}
    for key in keys:
        if key in registry.GROUPS:
            node[key] = _component_node(key, literal(config[key]))
            if key == "wrapper":
                mask = config["spec"].get("action_mask")
                node[key] = {"_target_": _masked, "_args_": [node[key], mask]}
        elif key == "addons":
            node[key] = {
                name: _component_node(registry.ADDON, literal(keys) | {"name": name})
                for name, keys in config[key].items()
            }
        elif key == "variants":
            node[key] = {name: _variant_node(literal(each)) for name, each in config[key].items()}
        else:
            node[key] = literal(config[key])
            if key in sections:
                node[key]["_target_"] = sections[key]
    try:
        return instantiate(node)
    except InstantiationException as error:
        # What a component raised is more use than Hydra's account of it.
        raise error.__cause__ or ConfigError(str(error)) from None


def _component_node(group: str, config: dict[str, Any]) -> dict[str, Any]:
    name = config["name"]
    node = {key: config[key] for key in registry.parameters(group, name)}
    if group == "wrapper":
        node["apply"] = _deferred(node["apply"])
    return node | {"_target_": _construct, "_args_": [group, name]}


def _variant_node(config: dict[str, Any] | None) -> dict[str, Any]:
    from rlx.envs.tasks.variants import Variant

    node = {key: value for key, value in (config or {}).items() if value is not None}
    if isinstance(wrappers := node.get("wrappers", {}), list):
        wrappers = {f"({number} of the variant)": each for number, each in enumerate(wrappers)}
    return node | {"_target_": Variant, "wrappers": _deferred(wrappers)}


def _deferred(wrappers: dict[str, Any]) -> dict[str, Any]:
    return {name: each and each | {"_partial_": True} for name, each in wrappers.items()}


def _construct(group: str, name: str, /, **keys: Any) -> Any:
    """Hydra imports a target by its name, which a class made in a function or notebook lacks."""
    component: Any = registry.component(group, name)
    if group in ("algo", registry.ADDON):
        keys = with_schedules(component, keys, "algo" if group == "algo" else f"addons.{name}")
    if group in registry.DEFERRED:
        return Deferred(component, keys)
    return registry.completed(group, name)(**keys)


def _masked(wrappers: Any, action_mask: str | None) -> Any:
    return wrappers.masked(action_mask)


def _literal(text: str, secrets: dict[str, str]) -> Any:
    """Keeps text that looks like an interpolation from being taken for one."""
    if "${" in text or text == "???":
        return {"_target_": _decoded, "text": text.encode(), "secrets": secrets}
    return text


def _decoded(text: bytes, secrets: dict[str, str]) -> str:
    return revealed(text.decode(), secrets)


def _require_importable(name: str) -> None:
    from rlx.reproducibility.generators import globals_seeded

    try:
        with globals_seeded(0):  # as `import_own` has it
            get_object(name)
    except (ImportError, ValueError) as error:
        cause = error.__cause__
        absent = isinstance(cause, ModuleNotFoundError) and f"{name}.".startswith(f"{cause.name}.")
        if cause is not None and not absent and not isinstance(cause, AttributeError):
            raise cause from None  # an error in the user's own module
        module, _, attribute = name.rpartition(".")
        choices = [choice for choice in dir(sys.modules.get(module)) if not choice.startswith("_")]
        hint = f" {nearest(attribute, choices)}" if choices else ""
        raise ConfigError(f"The _target_ {name} is not found.{hint}") from None
