"""`rlx export RUN --out FILE.onnx`."""

from pathlib import Path

from rlx.cli.arguments import add_checkpoint, add_run, parser_for
from rlx.cli.summary import show, table


def main(arguments: list[str]) -> None:
    parser = parser_for("export")
    add_run(parser)
    add_checkpoint(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE.onnx")
    args = parser.parse_args(arguments)

    from rlx.api.export import export_run

    names = export_run(args.run, args.checkpoint, args.trust, args.out.expanduser())
    inputs, outputs = map(", ".join, names)
    show(table([("File", args.out), ("Inputs", inputs), ("Outputs", outputs)]))
