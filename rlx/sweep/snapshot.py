"""A sweep's copy of the user's modules and YAML, from which all of its jobs are made and run."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rlx.config import registry
from rlx.config.compose import Composer
from rlx.config.search_path import EXPERIMENT, SHIPPED_ROOT, SUFFIXES
from rlx.errors import ConfigError
from rlx.reproducibility.imports import Code
from rlx.reproducibility.sources import source_hash, user_sources
from rlx.store.code import is_own_code, latest_code, next_code, read_code, use_code, write_code
from rlx.store.provenance import named_modules
from rlx.store.trust import claim, is_own
from rlx.sweep.folder import Sweep
from rlx.util.files import writing

GROUPS = (*registry.SHIPPED, EXPERIMENT, "hydra")


def take_snapshot(sweep: Sweep, composer: Composer, configs: Iterable[dict[str, Any]]) -> None:
    """In a new folder. `composer` reads the files that are to be copied."""
    folder = next_code(sweep.path)
    composed = [Path(file) for file, _ in composer.files]
    copies: dict[Path, Path] = {}
    for name in ("conf", "experiments"):
        home = composer.project / name
        copies |= {folder / name / path.relative_to(home): path for path in _yaml(home, "**/*")}
    if composer.project.resolve() == SHIPPED_ROOT.resolve():  # rlx's own go with its version
        copies = {
            to: path for to, path in copies.items() if to.is_relative_to(folder / "experiments")
        }
    for number, home in enumerate(map(Path, composer.folders)):
        (folder / _config_dir(number)).mkdir(parents=True)
        # Not all that is under it, which may be a whole project with its outputs.
        paths = [
            *_yaml(home, "*"),
            *(path for group in GROUPS for path in _yaml(home / group, "**/*")),
        ]
        paths += [path for path in composed if path.is_relative_to(home)]
        copies |= {folder / _config_dir(number) / path.relative_to(home): path for path in paths}
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for copy, original in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, copy)
    claim(_yaml_identity(folder))
    add_modules(sweep, configs)


def add_modules(sweep: Sweep, configs: Iterable[dict[str, Any]]) -> None:
    """Those that the configs name, and that the snapshot does not have yet."""
    if (folder := latest_code(sweep.path)).exists():
        held = read_code(folder)
        found = user_sources({module for config in configs for module in named_modules(config)})
        new = Code(folder, found)
        write_code(folder, new.of(*new.tops - held.tops).sources, own=True)


def open_snapshot(sweep: Sweep, trust: bool) -> Code | None:
    """Its modules are the ones that this process imports from here on."""
    if not (folder := latest_code(sweep.path)).exists():
        return None
    code = read_code(folder)
    if not (trust or is_own_code(code)):
        raise ConfigError(
            f"{folder} is from elsewhere, or edited. To run its {', '.join(sorted(code.tops))}, "
            "pass --trust."
        )
    use_code(code)
    return code


def composer_of(sweep: Sweep, record: dict[str, Any], trust: bool = True) -> Composer:
    """Without overrides. It reads the snapshot's YAML, if there is a snapshot."""
    if not (folder := latest_code(sweep.path)).exists():
        return todays_composer(record)
    if not (trust or is_own(_yaml_identity(folder))):
        raise ConfigError(f"The YAML in {folder} is from elsewhere, or was edited. Pass --trust.")
    folders = [str(folder / _config_dir(number)) for number in range(len(record["config_dirs"]))]
    return Composer([], folders, record["config_name"], folder)


def config_files(composer: Composer) -> dict[str, Any]:
    """What a sweep records, to compose from the same files later."""
    return {"config_dirs": composer.folders, "config_name": composer.name}


def todays_composer(record: dict[str, Any]) -> Composer:
    return Composer([], record["config_dirs"], record["config_name"])


def _config_dir(number: int) -> str:
    return f"config-dir-{number}"


def _yaml(folder: Path, pattern: str) -> list[Path]:
    return sorted(p for p in folder.glob(pattern) if p.suffix.lower() in SUFFIXES and p.is_file())


def _yaml_identity(folder: Path) -> bytes:
    files = {str(path.relative_to(folder)): path.read_bytes() for path in _yaml(folder, "**/*")}
    return source_hash(files).encode()
