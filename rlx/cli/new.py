"""`rlx new algo NAME --from sac`."""

from rlx.api.new import KINDS, copy_option
from rlx.cli.arguments import parser_for
from rlx.cli.summary import show, table


def main(arguments: list[str]) -> None:
    parser = parser_for("new")
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("name", metavar="NAME")
    parser.add_argument(
        "--from", dest="shipped", required=True, metavar="OPTION", help="such as sac, rnd or ewc"
    )
    args = parser.parse_args(arguments)

    module, option = copy_option(args.kind, args.name, args.shipped)
    choice = f"'addons=[{args.name}]'" if args.kind == "addon" else f"{args.kind}={args.name}"
    show(table([("Code", module), ("Keys", option), ("To run it", f"rlx {choice} ...")]))
