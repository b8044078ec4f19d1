"""Arguments that several commands share."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlx.cli import COMMANDS
from rlx.errors import ConfigError
from rlx.util.progress import notice

LAST, OUTPUTS = "last", "outputs"


class Parser(argparse.ArgumentParser):
    """Refuses a second value for a flag that takes one, where argparse would keep the last."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for name in (None, "store"):
            self.register("action", name, _StoreOnce)


class _StoreOnce(argparse.Action):
    given = False

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        if self.given and (first := getattr(namespace, self.dest)) != value:
            raise ConfigError(
                f"{self.option_strings[0]} takes one value, but is given both {first} and {value}. "
                "Leave one out."
            )
        self.given = flag is not None
        setattr(namespace, self.dest, value)


class StoreRun(argparse.Action):
    def __call__(
        self, parser: Any, namespace: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        """A flag can be repeated, and gives a list."""
        run = run_named(value)
        setattr(namespace, self.dest, [*getattr(namespace, self.dest), run] if flag else run)


def run_named(name: str) -> str:
    """`last` is the newest run in `outputs/`, unless a folder here has that name."""
    if name != LAST or Path(name).is_dir():
        return name

    from rlx.store.search import newest_run

    if not Path(OUTPUTS).is_dir() or (newest := newest_run(OUTPUTS)) is None:
        raise ConfigError(
            f"last means the newest run in {Path(OUTPUTS).absolute()}, but there is none. "
            "Name the run's folder."
        )
    notice(f"last is {newest}")
    return str(newest)


def folders_and_keys(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """A folder's name may hold an equals sign too."""
    keys = [word for word in words if "=" in word and not Path(word).expanduser().is_dir()]
    return [word for word in words if word not in keys], keys


def parser_for(command: str) -> argparse.ArgumentParser:
    purpose = COMMANDS[command]
    return Parser(f"rlx {command}", description=f"{purpose[0].upper()}{purpose[1:]}.")


def add_overrides(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help=help)


def add_run(parser: argparse.ArgumentParser, help: str = "a run's folder") -> None:
    parser.add_argument(
        "run", metavar="RUN", action=StoreRun, help=f"{help}, or last for the newest"
    )
    add_trust(parser)


def add_against(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--against",
        action=StoreRun,
        default=[],
        metavar="OTHER",
        help="in a game, play from each side against this run, or random; it can be repeated",
    )


def add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust", action="store_true", help="import the code that a run made elsewhere names"
    )


def add_checkpoint(parser: argparse.ArgumentParser) -> None:
    def checkpoint(text: str) -> str | int:
        return text if text in ("last", "best") else int(text)

    parser.add_argument(
        "--checkpoint", type=checkpoint, default="last", help="last (the default), best or a step"
    )


def add_variant(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--variant", metavar="NAME", help="play in this one of `variants`")
