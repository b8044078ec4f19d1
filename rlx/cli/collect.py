"""`rlx collect RUN --id ID --episodes N`."""

from rlx.cli.arguments import add_checkpoint, add_overrides, add_run, add_variant, parser_for
from rlx.cli.summary import show, table
from rlx.errors import ConfigError


def main(arguments: list[str]) -> None:
    parser = parser_for("collect")
    add_run(parser)
    add_overrides(parser, "seed, env, variants or eval.max_steps")
    add_variant(parser)
    add_checkpoint(parser)
    parser.add_argument("--id", required=True, help="the new dataset's id, such as mine/hopper-v0")
    parser.add_argument("--episodes", required=True, type=int, metavar="N")
    style = parser.add_mutually_exclusive_group()
    style.add_argument(
        "--noise",
        type=float,
        default=0.0,
        metavar="X",
        help="the chance of a random discrete action, or the spread of Gaussian noise on "
        "continuous ones, where [-1, 1] spans them",
    )
    style.add_argument("--random", action="store_true", help="act at random")
    parser.add_argument("--jpeg", action="store_true", help="store images as JPEG, which is lossy")
    args = parser.parse_intermixed_args(arguments)
    if args.episodes < 1 or not 0 <= args.noise < float("inf"):
        raise ConfigError("--episodes must be at least 1, and --noise at least 0.")

    from rlx.api.collect import Request, collect_run
    from rlx.datasets.minari.locate import require_valid_id

    require_valid_id(args.id)
    request = Request(args.id, args.episodes, args.noise, args.random, args.jpeg, args.variant)
    folder, returns = collect_run(args.run, args.overrides, args.checkpoint, args.trust, request)
    score = f"mean {sum(returns) / len(returns):.2f}, from {min(returns):.2f} to {max(returns):.2f}"
    show(
        table(
            [
                ("Dataset", args.id),
                ("Episodes", len(returns)),
                ("Return", f"{score} (before any wrapper)"),
                ("Folder", folder),
            ]
        )
    )
