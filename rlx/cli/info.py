"""`rlx info`."""

import json

import yaml

from rlx.cli.arguments import parser_for
from rlx.cli.summary import show


def main(arguments: list[str]) -> None:
    parser = parser_for("info")
    parser.add_argument("--json", action="store_true", help="print it as system.json holds it")
    args = parser.parse_args(arguments)

    from rlx.reproducibility.system import system_info

    record = system_info()
    show(
        json.dumps(record, indent=2)
        if args.json
        else yaml.safe_dump(record, sort_keys=False).rstrip()
    )
