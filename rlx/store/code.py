"""The user's modules as a run or a sweep keeps them: in `code/`, and if they change, `code_2/`."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

from rlx.reproducibility.imports import Code, freeze, top_of
from rlx.reproducibility.sources import home_of, source_hash, user_sources
from rlx.store.trust import claim, is_own
from rlx.util.files import check_format, read_json, write_json, writing

FORMAT, HOMES = 1, "homes.json"


def latest_code(parent: Path) -> Path:
    return parent / _name(_latest_number(parent))


def next_code(parent: Path) -> Path:
    return parent / _name(_latest_number(parent) + (parent / "code").exists())


def write_code(folder: Path, sources: dict[str, bytes], own: bool) -> None:
    """It adds to what is there."""
    own = own and is_own_code(read_code(folder))
    with writing(folder):
        folder.mkdir(exist_ok=True)
        for name, code in sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(code)
    if homes := {top: home for top in map(top_of, sources) if (home := home_of(top))}:
        write_json(folder / HOMES, {"format": FORMAT, "homes": homes | read_code(folder).homes})
    if own:
        claim(_identity(read_code(folder)))


def read_code(folder: Path) -> Code:
    paths = sorted(path for path in folder.rglob("*.py") if path.is_file())
    sources = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    if not (folder / HOMES).exists():
        return Code(folder, sources)
    check_format(record := read_json(folder / HOMES), FORMAT, folder / HOMES)
    return Code(folder, sources, record["homes"])


def is_own_code(code: Code) -> bool:
    return not code.sources or is_own(_identity(code))


def use_code(code: Code, only_if_absent: bool = False) -> None:
    """A module that this process has imported already stays as it is."""
    freeze(None)
    usable = [
        top
        for top in code.tops
        if not (only_if_absent and (top in sys.modules or find_spec(top)))
        and (top not in sys.modules or code.of(top).sources.items() <= user_sources([top]).items())
    ]
    freeze(code.of(*usable))


def _identity(code: Code) -> bytes:
    return (source_hash(code.sources) + (repr(code.homes) if code.homes else "")).encode()


def _name(number: int) -> str:
    return "code" if number == 1 else f"code_{number}"


def _latest_number(parent: Path) -> int:
    matches = (re.fullmatch(r"code_(\d+)", path.name) for path in parent.glob("code_*"))
    return max((int(match[1]) for match in matches if match), default=1)
