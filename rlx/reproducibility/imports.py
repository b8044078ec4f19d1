"""Importing the user's modules, from their files or a recorded copy, and remembering their source.

A file can change after it was imported, and the record must be of the code that ran.
"""

import csv
import importlib
import secrets
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

import psutil

from rlx.util.progress import notice

INSTALLED = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class Code:
    """A recorded copy of the user's modules."""

    folder: Path
    sources: dict[str, bytes] = field(default_factory=dict)  # by path within `folder`
    homes: dict[str, str] = field(default_factory=dict)  # the folder that each top module was in

    @property
    def tops(self) -> set[str]:
        return {top_of(name) for name in self.sources}

    def of(self, *tops: str) -> "Code":
        own = {name: code for name, code in self.sources.items() if top_of(name) in tops}
        return Code(self.folder, own, self.homes)


_frozen = Code(Path())
_as_imported: dict[Path, bytes] = {}
_inherited: dict[Path, bytes] = {}


def top_of(relative: str) -> str:
    return relative.partition("/")[0].removesuffix(".py")


def freeze(code: Code | None) -> None:
    """From now on its modules are the ones that are imported. None goes back to the files."""
    global _frozen
    _frozen = code or Code(Path())
    if code is not None:
        watch_imports()


def frozen() -> Code:
    return _frozen


def source_of(path: Path) -> bytes:
    """The code that this process runs for `path`, or would run if it imported it now."""
    return _as_imported[path] if path in _as_imported else path.read_bytes()


def edited_since_import() -> dict[Path, bytes]:
    """The files that no longer hold what this process runs, with what it does run."""
    return {p: code for p, code in _as_imported.items() if p.exists() and p.read_bytes() != code}


def inherit(edited: dict[Path, bytes], code: Code) -> None:
    """Has a worker import what its parent runs, from its `edited_since_import` and `frozen`."""
    _inherited.update(edited)
    freeze(code)


def import_own(name: str) -> ModuleType:
    """Imports a module of the user's. What it draws at random is the same in every process."""
    watch_imports()
    if name in sys.modules:
        return sys.modules[name]
    from rlx.reproducibility.generators import globals_seeded

    with globals_seeded(0):
        return importlib.import_module(name)


@cache
def is_installed(place: Path) -> bool:
    """Whether pip put this package or module here, in site-packages or in a `--target` folder."""
    return bool(INSTALLED & set(place.parts)) or place.name in _installed_in(place.parent)


@cache
def watch_imports() -> None:
    """Installs the hook, and reads the modules that were imported without it."""
    for name, module in list(sys.modules.items()):
        spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
        if spec is not None and _may_be_own(name) and (path := _source_file(spec)):
            _as_imported[path] = path.read_bytes()
            if _was_edited(path, spec):
                notice(f"{path} was edited after it was imported. Restart Python to run the edit.")
                # No record or cache entry may pass for that of the edited file.
                mark = f"# An earlier version of this file ran ({secrets.token_hex(8)}).\n"
                _as_imported[path] = mark.encode() + _as_imported[path]
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if spec := _recorded_spec(name, _frozen):
            return spec
        spec = PathFinder.find_spec(name, path) if _may_be_own(name) else None
        if spec is None or (file := _source_file(spec)) is None:
            return None
        spec.loader = _Loader(name, file, _inherited.get(file), quoted=file)
        return spec


class _Loader(SourceFileLoader):
    """Runs `source`, or else the file. `quoted` is the file that a traceback shows."""

    def __init__(self, name: str, file: Path, source: bytes | None, quoted: Path) -> None:
        super().__init__(name, str(file))
        self._file, self._source, self._quoted = file, source, quoted

    def get_code(self, fullname: str) -> CodeType:
        """Never from bytecode, which Python keeps after an edit within the same second."""
        source = self._file.read_bytes() if self._source is None else self._source
        _as_imported[self._file] = source
        return self.source_to_code(source, self._quoted)


def _recorded_spec(name: str, code: Code) -> ModuleSpec | None:
    stem = name.replace(".", "/")
    if not any(each == f"{stem}.py" or each.startswith(f"{stem}/") for each in code.sources):
        return None
    # Where it can, `__file__` is the original, so that data files beside it are found.
    home = Path(code.homes.get(top_of(stem), code.folder))
    home = home if home.is_dir() else code.folder
    for relative in (f"{stem}/__init__.py", f"{stem}.py"):
        if relative in code.sources:
            loader = _Loader(name, home / relative, code.sources[relative], code.folder / relative)
            return spec_from_file_location(name, home / relative, loader=loader)
    namespace = ModuleSpec(name, None, is_package=True)
    namespace.submodule_search_locations = [str(home / stem)]
    return namespace


def _may_be_own(name: str) -> bool:
    top = name.partition(".")[0]
    if top == "rlx" or top in sys.stdlib_module_names:
        return False
    places = getattr(sys.modules.get(top), "__path__", None)
    return not (isinstance(places, list) and places and is_installed(Path(places[0])))


def _source_file(spec: ModuleSpec) -> Path | None:
    if not isinstance(spec.loader, SourceFileLoader) or not spec.origin:
        return None
    path = Path(spec.origin)
    top = path.parent if spec.submodule_search_locations else path
    return None if is_installed(top) or not path.is_file() else path


def _was_edited(path: Path, spec: ModuleSpec) -> bool:
    """Importing a changed file writes its bytecode, so a file that is newer has changed since."""
    if sys.dont_write_bytecode or not spec.cached or not Path(spec.cached).is_file():
        return False
    imported = max(psutil.Process().create_time(), Path(spec.cached).stat().st_mtime)
    return path.stat().st_mtime >= imported


@cache
def _installed_in(folder: Path) -> set[str]:
    records = (record.read_text("utf-8") for record in folder.glob("*.dist-info/RECORD"))
    rows = (row for text in records for row in csv.reader(text.splitlines()) if row)
    return {row[0].partition("/")[0] for row in rows}
