"""Keys that a config of an earlier release lacks, with the values that keep its behaviour."""

import copy
from typing import Any

from rlx.util.config_keys import Setting, flat

GROUPS = {"optimizer": {"name": "adam", "betas": [0.9, 0.999], "eps": None, "weight_decay": 0.0}}
# By group or section, and by option. None stands for every option.
KEYS: dict[tuple[str, str | None], dict[str, Any]] = {
    ("device", None): {"fastpath": True},
}


def with_later_keys(config: dict[str, Any]) -> dict[str, Any]:
    """Whatever is not a well-formed group is left for validation to name."""
    config = config | {name: copy.deepcopy(v) for name, v in GROUPS.items() if name not in config}
    for (group, option), added in KEYS.items():
        if isinstance(node := config.get(group), dict) and option in (None, node.get("name")):
            config[group] = node | {key: value for key, value in added.items() if key not in node}
    return config


def later_keys_of(setting: Setting) -> Setting:
    """What `with_later_keys` would add to a config that is given by its dotted keys."""
    groups = {key.partition(".")[0] for key in setting if "." in key}
    bare = {group: {"name": setting.get(f"{group}.name")} for group in groups}
    return {key: v for key, v in flat(with_later_keys(bare)).items() if key not in flat(bare)}
