"""`rlx import PATH... --id ID`."""

import signal
import statistics
from typing import Any

from rlx.cli.arguments import parser_for
from rlx.cli.summary import printable, show, table


def main(arguments: list[str]) -> None:
    parser = parser_for("import")
    flag = parser.add_argument
    flag(
        "files",
        nargs="*",
        metavar="PATH",
        help="CSV, TSV, Parquet, HDF5, .npz, Zarr, or a LeRobot folder",
    )
    flag("--id", required=True, help="the new dataset's id, such as mine/plant-v0")
    flag(
        "--env",
        nargs="+",
        default=[],
        metavar=("ID", "KEY=VALUE"),
        help="the env whose spaces the data has, and to evaluate in, with its keyword arguments",
    )
    flag(
        "--map",
        nargs="+",
        action="extend",
        default=[],
        metavar="ROLE=COLUMNS",
        help="for observation, action, reward, terminated, truncated, next_observation and "
        "episode, as in observation=x,y,joint_*",
    )
    flag(
        "--actions",
        choices=["auto", "discrete", "continuous"],
        default="auto",
        help="without --env; auto takes small whole numbers for discrete",
    )
    flag(
        "--action-bounds",
        metavar="LOW:HIGH,...",
        help="without --env, in place of the data's own; write it as --action-bounds=-1:1",
    )
    flag(
        "--time-limit",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="STEPS",
        help="the step at which episodes were cut off, or none (default: that of --env)",
    )
    flag(
        "--ends",
        choices=["terminated", "truncated"],
        help="what an end is if the log has no terminal flag, or raises both flags",
    )
    flag(
        "--keep-terminals",
        choices=["first", "all", "none"],
        help="which terminal flags end an episode, if they stay true while it goes on",
    )
    flag("--resize", metavar="SIZE", help="shrinks frames to a side, or to WIDTHxHEIGHT")
    flag(
        "--filter",
        metavar="MASK",
        help="keeps the demonstrations of a robomimic mask, such as train",
    )
    flag("--decimal", choices=[".", ","], metavar="MARK", help="in text: . or ,")
    flag("--encoding", default="utf-8-sig", help="of text (default: UTF-8)")
    args = parser.parse_args(arguments)

    keywords = [word for word in args.env[1:] if "=" in word]
    if not (files := [*args.files, *(word for word in args.env[1:] if "=" not in word)]):
        parser.error("name a PATH to import, before --map")

    from rlx.api.import_logs import NamedEnv, import_files
    from rlx.config.stored import keyword_arguments
    from rlx.datasets.logs.ends import EndRules
    from rlx.datasets.logs.frames import parse_size
    from rlx.datasets.logs.reading import Reading
    from rlx.datasets.logs.roles import parse_map

    rules, given = EndRules(args.time_limit, args.ends, args.keep_terminals), parse_map(args.map)
    size = None if args.resize is None else parse_size(args.resize)
    reading = Reading(given, args.decimal, args.encoding, size, args.filter)
    picks_leaves = all(field[0] != "observation" for field in given)
    env = NamedEnv(args.env[0], keyword_arguments(keywords), picks_leaves) if args.env else None
    before = signal.signal(signal.SIGTERM, _leave)  # so that what is half written is removed
    try:
        made = import_files(files, args.id, reading, rules, env, args.actions, args.action_bounds)
    finally:
        signal.signal(signal.SIGTERM, before)
    returns, episodes = made.returns, len(made.returns)
    ends = f"{episodes:,} ({made.terminated:,} terminated, {episodes - made.terminated:,} cut off)"
    read = [f"{'.'.join(field)}={','.join(names)}" for field, names in made.columns.items()]
    spread = f"mean {statistics.fmean(returns):.5g}, from {min(returns):.5g} to {max(returns):.5g}"
    rows = [
        ("Dataset", args.id),
        ("Read", printable(" ".join(read))),
        *([("Not read", printable(", ".join(made.unused[:40])))] if made.unused else []),
        ("Observation", made.observation_space),
        ("Action", made.action_space),
        ("Steps", f"{made.steps:,}"),
        ("Episodes", "\n".join([ends, *(f"{n:,} {what}" for what, n in made.counts.items())])),
        ("Return", spread if ("reward",) in made.columns else "none: it is for cloning"),
        ("Folder", made.folder),
    ]
    show(table(rows))


def _leave(number: int, _: Any) -> None:
    raise SystemExit(128 + number)
