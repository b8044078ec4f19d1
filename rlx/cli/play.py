"""`rlx play RUN [--out FILE]`."""

from pathlib import Path

from rlx.cli.arguments import (
    add_against,
    add_checkpoint,
    add_overrides,
    add_run,
    add_variant,
    parser_for,
)
from rlx.cli.summary import score_rows, show, table
from rlx.errors import ConfigError

SLOWEST, FASTEST = 0.1, 1000  # frames a second


def main(arguments: list[str]) -> None:
    parser = parser_for("play")
    add_run(parser)
    add_overrides(parser, "eval, seed, env or variants")
    flag = parser.add_argument
    flag("--out", type=Path, metavar="FILE", help="write this .mp4 or .gif, and open no window")
    flag("--episodes", type=int, metavar="N", help="how many to play (default: 1, from each side)")
    flag("--fps", type=float, help="frames a second (default: the env's render_fps)")
    add_variant(parser)
    add_checkpoint(parser)
    add_against(parser)
    args = parser.parse_intermixed_args(arguments)
    if args.fps is not None and not SLOWEST <= args.fps <= FASTEST:
        raise ConfigError(f"--fps must be from {SLOWEST} to {FASTEST}, but is {args.fps:g}.")
    if args.episodes is not None:
        if args.episodes < 1:
            raise ConfigError("--episodes must be at least 1.")
        if any(each.lstrip("+").startswith("eval.episodes=") for each in args.overrides):
            raise ConfigError("--episodes and eval.episodes set the same thing. Leave one out.")

    from rlx.api.play import play_run

    overrides = [f"eval.episodes={args.episodes or 1}", *args.overrides]
    out = args.out and args.out.expanduser().absolute()
    result = play_run(
        args.run, overrides, args.checkpoint, args.trust, args.variant, args.against, out, args.fps
    )
    if result is not None:
        show(table(score_rows("Return", result) + ([("Video", out)] if out else [])))
