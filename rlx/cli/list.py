"""`rlx list`."""

import textwrap

from rlx.cli.arguments import add_overrides, parser_for
from rlx.cli.summary import show, table
from rlx.config.compose import Composer
from rlx.config.registry import SHIPPED
from rlx.config.search_path import EXPERIMENT


def main(arguments: list[str]) -> None:
    parser = parser_for("list")
    add_overrides(parser, "imports=[...] shows the options that those modules register")
    composer = Composer(parser.parse_args(arguments).overrides)
    if composer.overrides:
        composer.check_keys()
    options = {group: ", ".join(composer.options(group)) for group in (*SHIPPED, EXPERIMENT)}
    show(table([(group, textwrap.fill(names, 80)) for group, names in options.items()]))
