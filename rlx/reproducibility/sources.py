"""The source files behind a run."""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
INSTALLED = {"site-packages", "dist-packages"}


def user_sources(modules: Iterable[str]) -> dict[str, Path]:
    """The files of these modules' packages and of all that they import, by relative path.

    Libraries are left out, since their versions are on record. Imports are read from the source,
    so that the answer does not depend on what this process happens to have loaded.
    """
    sources: dict[str, Path] = {}
    pending, seen = {name.partition(".")[0] for name in modules}, {"rlx", *sys.stdlib_module_names}
    while pending := pending - seen:
        seen.add(top := pending.pop())
        for name, path in _files(top).items():
            sources[name] = path
            pending.update(_imported(path))
    return dict(sorted(sources.items()))


def source_hash(sources: dict[str, Path]) -> str:
    digest = hashlib.sha256()
    for name, path in sources.items():
        digest.update(name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def own_sources() -> dict[str, Path]:
    return _package_files(PACKAGE, "*.py") | _package_files(PACKAGE, "*.cpp")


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
    for place in (place for place in places if not INSTALLED & set(place.parts)):
        if spec.submodule_search_locations:
            files |= _package_files(place, "*.py")
        elif place.suffix == ".py":
            files[place.name] = place
    return files


def _imported(path: Path) -> Iterator[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # a file of the package that the run never imports
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
