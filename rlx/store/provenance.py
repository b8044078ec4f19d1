"""What a run writes about the system and code that it ran on."""

from pathlib import Path
from typing import Any

from rlx.reproducibility import system
from rlx.reproducibility.imports import edited_since_import, frozen
from rlx.reproducibility.sources import user_sources
from rlx.store.code import latest_code, next_code, read_code, write_code
from rlx.store.folder import RunFolder
from rlx.util.config_keys import env_modules, targets
from rlx.util.files import write_json, write_text
from rlx.util.progress import notice

# As git's patterns. Any other file, such as `.env` or `keys.yaml`, may hold a secret.
CODE_AND_CONFIGS = [
    *(f":(top)*.{suffix}" for suffix in ("py", "pyx", "c", "cc", "cpp", "cu", "h", "hpp", "rs")),
    *(f":(top,glob)**/{folder}/**/*.y*ml" for folder in ("conf", "experiments")),
]


def named_modules(config: dict[str, Any]) -> list[str]:
    """The modules that a config names."""
    of_targets = [name.rpartition(".")[0] for name in targets(config)]
    names = [*config["imports"], *env_modules(config), *of_targets]
    return sorted({name for name in names if name})


def record_system(
    folder: RunFolder, current: dict[str, Any], modules: list[str], own: bool, trained: bool
) -> bool:
    """Writes or adds to `system.json`, and says whether the system is as it first was."""
    first = folder.read_record(folder.system)
    if first is None:
        _copy_code(folder.code, modules, own)
        write_json(folder.system, current | {"resumes": []})
        changes = ["system.json has gone, so the system cannot be compared"] if trained else []
    else:
        write_json(folder.system, first | {"resumes": [*first["resumes"], current]})
        changes = system.differences(first, current)
    if changes:
        edited = edited_modules(folder, modules)
        changes += [f"{', '.join(edited)} changed"] if edited else []
        notice(f"This resume is not exact: {'; '.join(changes)}.")
    if first is not None and edited_modules(folder, modules):
        _copy_code(next_code(folder.path), modules, own)
    return not changes


def edited_modules(folder: RunFolder, modules: list[str]) -> list[str]:
    """The user's files that now differ from the run's copies."""
    recorded = read_code(latest_code(folder.path)).sources
    return [
        name for name, code in user_sources(modules).items() if recorded.get(name, code) != code
    ]


def _copy_code(folder: Path, modules: list[str], own: bool) -> None:
    write_code(folder, user_sources(modules), own)
    # The diff of a file that was edited after its import would show code that did not run.
    if not (edited_since_import() or frozen().sources) and (
        diff := system.git("diff", "--no-ext-diff", "HEAD", "--", *CODE_AND_CONFIGS)
    ):
        write_text(folder / "uncommitted.diff", diff)
