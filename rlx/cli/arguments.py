"""Arguments that several commands share."""

import argparse
from typing import Any

from rlx.cli import COMMANDS
from rlx.errors import ConfigError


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


def parser_for(command: str) -> argparse.ArgumentParser:
    return Parser(f"rlx {command}", description=f"{COMMANDS[command].capitalize()}.")


def add_overrides(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help=help)


def add_run(parser: argparse.ArgumentParser, help: str = "a run's folder") -> None:
    parser.add_argument("run", metavar="RUN", help=help)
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
