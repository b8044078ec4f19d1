"""The source files behind a run."""

import ast
import hashlib
import importlib.util
import re
import sys
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

from rlx.reproducibility.imports import frozen, is_installed, source_of

PACKAGE = Path(__file__).parents[1]
ENTRY_POINT = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w./-]*")
IMPORT_CALL = re.compile(rb"""import_module\(\s*["']([A-Za-z_][\w.]*)""")


def user_sources(modules: Iterable[str]) -> dict[str, bytes]:
    """The code of these modules' packages and of all that they import, by relative path.

    Libraries are left out, since their versions are on record. Imports are read from the source,
    so that the answer does not depend on what this process happens to have loaded.
    """
    sources: dict[str, bytes] = {}
    pending, seen = {name.partition(".")[0] for name in modules}, {"rlx", *sys.stdlib_module_names}
    while pending := pending - seen:
        seen.add(top := pending.pop())
        found = frozen().of(top).sources or {n: source_of(path) for n, path in _files(top).items()}
        sources |= found
        pending.update(name for code in found.values() for name in _imported(code))
    return dict(sorted(sources.items()))


def home_of(top: str) -> str | None:
    """The folder in which the user keeps a top module or package."""
    if top in frozen().tops:
        return frozen().homes.get(top)
    homes = (path.parents[name.count("/")] for name, path in _files(top).items())
    return next(map(str, homes), None)


def source_hash(sources: dict[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, code in sources.items():
        digest.update(name.encode() + hashlib.sha256(code).digest())
    return digest.hexdigest()


@cache
def own_sources() -> dict[str, bytes]:
    """Read once, since a clone of rlx may be edited while a sweep runs."""
    files = _package_files(PACKAGE, "*.py") | _package_files(PACKAGE, "*.cpp")
    return {name: path.read_bytes() for name, path in files.items()}


def _package_files(folder: Path, pattern: str) -> dict[str, Path]:
    return {
        path.relative_to(folder.parent).as_posix(): path for path in sorted(folder.rglob(pattern))
    }


def _files(top: str) -> dict[str, Path]:
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # a module made at run time, as `__main__` is
        return {}
    if spec is None:
        return {}
    places = [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""]]
    files: dict[str, Path] = {}
    for place in (place for place in places if not is_installed(place)):
        if spec.submodule_search_locations:
            files |= _package_files(place, "*.py")
        elif place.suffix == ".py":
            files[place.name] = place
    return files


@lru_cache(maxsize=1024)
def _imported(code: bytes) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError):  # a file of the package that the run never imports
        return set()
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.module and not n.level]
    # An entry point, as in gym.register(..., "module:Class"), or import_module("module").
    texts = (n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
    names += [text.partition(":")[0] for text in texts if ENTRY_POINT.fullmatch(text)]
    names += [match.decode() for match in IMPORT_CALL.findall(code)]
    return {name.partition(".")[0] for name in names}
