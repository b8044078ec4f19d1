"""`rlx eval RUN [overrides]`."""

import json

from rlx.cli.arguments import (
    add_against,
    add_checkpoint,
    add_overrides,
    add_run,
    add_variant,
    parser_for,
)
from rlx.cli.summary import estimate_rows, score_rows, show, table, variant_rows
from rlx.errors import ConfigError


def main(arguments: list[str]) -> None:
    parser = parser_for("eval")
    add_run(parser)
    add_overrides(parser, "eval, seed, env or variants")
    add_variant(parser)
    add_checkpoint(parser)
    add_against(parser)
    parser.add_argument("--json", action="store_true", help="print the eval object of result.json")
    parser.add_argument(
        "--offline", action="store_true", help="estimate the discounted return from a dataset alone"
    )
    args = parser.parse_intermixed_args(arguments)

    from rlx.api.evaluate import estimate_run, evaluate_run

    if args.offline:
        if args.variant or args.against:
            flag = "--variant" if args.variant else "--against"
            raise ConfigError(f"--offline uses no env, and so no {flag}.")
        estimate = estimate_run(args.run, args.overrides, args.checkpoint, args.trust)
        show(json.dumps(estimate) if args.json else table(estimate_rows(estimate)))
        return
    (result, evals, _), video = evaluate_run(
        args.run, args.overrides, args.checkpoint, args.trust, args.variant, args.against
    )
    assert result is not None
    rows = (
        score_rows("Return", result) + variant_rows(evals) + ([("Video", video)] if video else [])
    )
    asked = any(each.lstrip("+").startswith("eval.variants=") for each in args.overrides)
    show(json.dumps(result | ({"evals": evals} if asked else {})) if args.json else table(rows))
