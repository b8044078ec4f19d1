"""`rlx eval RUN [overrides]`."""

import json

from rlx.cli.arguments import add_checkpoint, add_overrides, add_run, parser_for
from rlx.cli.summary import score_rows, show, table


def main(arguments: list[str]) -> None:
    parser = parser_for("eval")
    add_run(parser)
    add_overrides(parser, "eval, seed or env")
    add_checkpoint(parser)
    parser.add_argument("--json", action="store_true", help="print the eval object of result.json")
    args = parser.parse_intermixed_args(arguments)

    from rlx.api.evaluate import evaluate_run

    result, video = evaluate_run(args.run, args.overrides, args.checkpoint, args.trust)
    rows = score_rows("Return", result) + ([("Video", video)] if video else [])
    show(json.dumps(result) if args.json else table(rows))
