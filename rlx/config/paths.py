"""Paths in a config count from where the command was typed, wherever the run then works."""

import os
from pathlib import Path
from typing import Any

from rlx.config.registry import SHIPPED
from rlx.util.secrets import with_texts


def with_absolute_paths(config: dict[str, Any], changes_directory: bool) -> dict[str, Any]:
    """With `hydra.job.chdir`, also the env's and wrappers' arguments that name a file."""
    config = config.copy()
    for run in ("init_from", "teacher"):
        if isinstance(config[run], str):
            config[run] = str(Path(config[run]).expanduser().absolute())
    others = [str(Path(run).expanduser().absolute()) for run in config["opponents"]["runs"]]
    config["opponents"] = config["opponents"] | {"runs": others}
    if "id" in config["dataset"]:
        config["dataset"] = config["dataset"] | {"id": absolute_folders(config["dataset"]["id"])}
    if config["network"]["name"] in SHIPPED["network"]:
        config["network"] = config["network"] | {
            "model": absolute_folders(config["network"]["model"])
        }
    if changes_directory:
        for group, key in (("env", "kwargs"), ("wrapper", "apply")):
            if key in config[group]:
                config[group] = config[group] | {
                    key: with_texts(config[group][key], _absolute_file)
                }
    return config


def absolute_folders(names: Any) -> Any:
    if isinstance(names, list):
        return list(map(absolute_folders, names))
    is_folder = names and isinstance(names, str) and os.path.isdir(Path(names).expanduser())  # noqa: PTH112
    return str(Path(names).expanduser().resolve()) if is_folder else names


def _absolute_file(value: str) -> str:
    # A plain word is more likely a mode than a folder of the same name.
    is_path = {".", "/"} & set(value) and os.path.exists(value)  # noqa: PTH110
    return str(Path(value).absolute()) if is_path else value
