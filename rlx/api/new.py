"""Copying a shipped algorithm, add-on or continual method into the user's project."""

import keyword
import re
from importlib.util import find_spec
from pathlib import Path

from rlx.config import registry
from rlx.config.imports import MODULE
from rlx.config.search_path import SHIPPED_ROOT, SUFFIXES
from rlx.errors import ConfigError, nearest
from rlx.util.files import require_writable, write_text

KINDS = {"algo": "algorithm", "addon": "add-on", "continual": "continual method"}


def copy_option(group: str, name: str, shipped: str) -> tuple[Path, Path]:
    """Gives the new module and its YAML file."""
    options = {option: home for option, home in registry.SHIPPED[group].items() if option != "none"}
    if shipped not in options:
        raise ConfigError(
            f"--from {shipped} is not a shipped {KINDS[group]}. {nearest(shipped, options)}"
        )
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or keyword.iskeyword(name):
        raise ConfigError(f"{name!r} cannot be a module's name. Use letters, digits and _.")
    module, option = Path(f"{name}.py"), Path("conf", group, f"{name}.yaml")
    for path in (module, *(option.with_suffix(suffix) for suffix in SUFFIXES)):
        if path.exists():
            raise ConfigError(f"{path} exists already. Choose another name.")
    if name in registry.SHIPPED[group] or find_spec(name) is not None:
        raise ConfigError(f"{name} is taken, by an option or a module. Choose another name.")

    home, _, component = options[shipped].partition(":")
    source = (
        Path(__file__).parents[1].joinpath(*home.split(".")).with_suffix(".py").read_text("utf-8")
    )
    source = source.replace("\nfrom rlx.", "\nfrom rlx import register\nfrom rlx.", 1)
    keys = (SHIPPED_ROOT / "conf" / group / f"{shipped}.yaml").read_text("utf-8")
    own = rf'\1name: "{name}"\n\1{MODULE}: "{name}"  # is imported when this option is chosen'
    require_writable(option.parent.absolute(), "Run this in your project's folder.")
    option.parent.mkdir(parents=True, exist_ok=True)
    write_text(module, f'{source}\n\nregister("{group}", "{name}", {component})\n')
    write_text(option, re.sub(rf"^( *)name: {shipped}$", own, keys, count=1, flags=re.MULTILINE))
    return module, option
