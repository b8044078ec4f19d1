"""Writing a composed config as an experiment that stands on no other."""

from pathlib import Path
from typing import Any

import yaml

from rlx.config import registry
from rlx.config.compose import Composer
from rlx.store.migrations import with_later_keys
from rlx.util.files import write_text


def write_experiment(path: Path, composer: Composer, comment: str) -> None:
    """Interpolations are kept, so that schedules still follow `steps`."""
    config = with_later_keys(composer.unresolved())
    choices = {group: config[group]["name"] for group in registry.GROUPS}
    plain = Composer(
        [f"{g}={name}" for g, name in choices.items()], project=composer.project
    ).unresolved()
    defaults = [{f"override /{group}": name} for group, name in choices.items()]
    content = yaml.safe_dump(
        {"defaults": defaults, **_changes(config, plain)}, sort_keys=False, allow_unicode=True
    )
    path.parent.mkdir(exist_ok=True)
    write_text(path, f"# {' '.join(comment.split())}\n{content}")


def _changes(config: dict[str, Any], plain: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _changes(value, plain[key])
        if isinstance(value, dict) and isinstance(plain.get(key), dict)
        else value
        for key, value in config.items()
        if key not in plain or plain[key] != value
    }
