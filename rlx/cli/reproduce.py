"""`rlx reproduce RUN [--out DIR]`."""

from functools import partial

from rlx.cli.arguments import add_run, parser_for
from rlx.cli.summary import show, table


def main(arguments: list[str]) -> int:
    parser = parser_for("reproduce")
    add_run(parser)
    parser.add_argument("--out", metavar="DIR", help="the new run's folder (default: in outputs/)")
    parser.add_argument(
        "--checkpoint", type=int, metavar="STEP", help="stop there, and compare the policies"
    )
    args = parser.parse_args(arguments)

    from rlx.api.reproduce import difference_at, first_difference, repeat, system_differences
    from rlx.store.folder import RunFolder

    original, run = RunFolder(args.run), repeat(args.run, args.out, args.trust, args.checkpoint)
    run.train()
    repeated = RunFolder(run.folder)
    compare = (
        first_difference if args.checkpoint is None else partial(difference_at, args.checkpoint)
    )
    difference = compare(original, repeated)
    rows = [("System", "\n".join(system_differences(original, repeated)) or "as it was")]
    for label, folder in (("Original", original), ("Repeated", repeated)):
        evaluation = folder.read_result()["eval"] if args.checkpoint is None else None
        score = f", return {evaluation['return_mean']:.2f}" if evaluation else ""
        rows.append((label, f"{folder.path}{score}"))
    if not original.read_result()["exact"]:
        rows.append(("Note", "a resume of the original was not exact"))
    show(table([*rows, ("Outcome", difference or "identical")]))
    return int(difference is not None)
