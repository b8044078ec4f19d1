"""`rlx export RUN --out FILE.onnx`."""

from pathlib import Path

from rlx.cli.arguments import add_checkpoint, add_run, parser_for
from rlx.cli.summary import show, table


def main(arguments: list[str]) -> None:
    parser = parser_for("export")
    add_run(parser)
    add_checkpoint(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE.onnx")
    parser.add_argument("--agent", metavar="NAME", help="in a run with several, whose policy")
    args = parser.parse_args(arguments)

    from rlx.api.export import export_run

    names = export_run(args.run, args.checkpoint, args.trust, args.out.expanduser(), args.agent)
    inputs, outputs = map(", ".join, names)
    show(table([("File", args.out), ("Inputs", inputs), ("Outputs", outputs)]))
