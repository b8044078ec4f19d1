"""Making a job that is composed later agree with the jobs that a sweep already has.

The same overrides may give another config today: an environment variable, the working directory
or one of rlx's own defaults may have changed. Composing an existing job again shows where.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rlx.config import registry
from rlx.config.compose import Composer, settle
from rlx.config.validate import check_values
from rlx.errors import ConfigError
from rlx.sweep.overrides import key_of
from rlx.util.config_keys import INCIDENTAL, flat, within

# A resolver such as `${now:...}`, which is meant to give each job a value of its own.
OWN_VALUE = re.compile(r"\$\{(?!oc\.|rlx\.share|rlx\.last)[\w.]+:")
ABSENT = object()


@dataclass(frozen=True)
class Sibling:
    overrides: Sequence[str]
    stored: dict[str, Any]
    today: dict[str, Any]  # what its overrides compose to now

    @classmethod
    def of(cls, composer: Composer, stored: dict[str, Any]) -> "Sibling":
        return cls(composer.typed, stored, settle(composer.compose(), composer.origin))

    def matched(self, composer: Composer, config: dict[str, Any]) -> dict[str, Any]:
        """The `config` of `composer`, with this sibling's values wherever today's differ."""
        if self.stored == self.today:
            return config
        own = [key_of(each) for each in composer.typed if each not in self.overrides]
        # A choice sets none of its keys.
        own = [key for key in own if key not in (*registry.GROUPS, "addons")]
        own += [key for key, text in flat(composer.unresolved()).items() if OWN_VALUE.search(text)]
        return check_values(_merged("", self.stored, self.today, config, own))


def _merged(key: str, stored: Any, today: Any, new: Any, own: list[str]) -> Any:
    if stored == today:
        return new
    if all(isinstance(node, dict) for node in (stored, today, new)):
        if key in registry.GROUPS and today["name"] != new["name"]:
            return new
        found = {}
        for name in new | stored:
            then, now, its = (node.get(name, ABSENT) for node in (stored, today, new))
            found[name] = _merged(f"{key}.{name}".lstrip("."), then, now, its, own)
        return {name: value for name, value in found.items() if value is not ABSENT}
    if within(key, *own):
        return new
    if new == today:
        return stored
    if within(key, *INCIDENTAL) or ABSENT in (stored, today, new):
        return new
    raise ConfigError(
        f"A job of this sweep has {key}={stored}, but its overrides give {today} today, so a new "
        "job would not be comparable. Use the working directory and the environment variables "
        "that the sweep began with, or start another sweep."
    )
