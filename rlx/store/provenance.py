"""What a run writes about the system and code that it ran on."""

import atexit
import shutil
import tempfile
from pathlib import Path
from typing import Any

from rlx.reproducibility import system
from rlx.reproducibility.sources import source_hash, user_sources
from rlx.store.folder import RunFolder
from rlx.store.trust import claim, is_own
from rlx.util.config_keys import targets
from rlx.util.files import write_json, write_text
from rlx.util.progress import notice


def named_modules(config: dict[str, Any]) -> list[str]:
    """The modules that a config names."""
    env_module = str(config["env"].get("id") or "").rpartition(":")[0]
    names = [*config["imports"], env_module, *(name.rpartition(".")[0] for name in targets(config))]
    return sorted({name for name in names if name})


def record_system(
    folder: RunFolder, current: dict[str, Any], modules: list[str], own: bool
) -> bool:
    """Writes or adds to `system.json`, and says whether the system is as it first was."""
    first = folder.read_record(folder.system)
    if first is None:
        _copy_code(folder, modules)
        if own:
            claim(_digest(folder.code))
        write_json(folder.system, current | {"resumes": []})
        return True
    write_json(folder.system, first | {"resumes": [*first["resumes"], current]})
    changes = system.differences(first, current)
    if changes:
        notice(f"This resume is not exact: {'; '.join(changes)}.")
    return not changes


def recorded_modules(folder: RunFolder, trust: bool) -> Path | None:
    """A copy of the modules in `code/`, if they are the ones that this user recorded."""
    copy = Path(tempfile.mkdtemp(prefix="rlx-code-"))
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    _copy(_modules_in(folder.code), copy)
    return copy if trust or is_own(_digest(copy)) else None


def _modules_in(folder: Path) -> dict[str, Path]:
    paths = sorted(path for path in folder.rglob("*.py") if path.is_file())
    return {path.relative_to(folder).as_posix(): path for path in paths}


def _digest(folder: Path) -> bytes:
    return source_hash(_modules_in(folder)).encode()


def _copy(sources: dict[str, Path], folder: Path) -> None:
    for name, source in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)


def _copy_code(folder: RunFolder, modules: list[str]) -> None:
    folder.code.mkdir(exist_ok=True)
    if diff := system.git("diff", "--no-ext-diff", "HEAD"):
        write_text(folder.code / "uncommitted.diff", diff)
    _copy(user_sources(modules), folder.code)
