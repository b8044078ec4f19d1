"""`rlx new algo NAME --from sac`."""

from rlx.api.new import copy_algorithm
from rlx.cli.arguments import parser_for
from rlx.cli.summary import show, table


def main(arguments: list[str]) -> None:
    parser = parser_for("new")
    parser.add_argument("kind", choices=["algo"])
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--from", dest="shipped", required=True, metavar="ALGO", help="such as sac")
    args = parser.parse_args(arguments)

    module, option = copy_algorithm(args.name, args.shipped)
    show(table([("Code", module), ("Keys", option), ("To run it", f"rlx algo={args.name} ...")]))
