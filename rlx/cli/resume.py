"""`rlx resume RUN [overrides]`, for a run or a sweep."""

from rlx.cli.arguments import add_overrides, add_run, parser_for
from rlx.cli.summary import run_summary, show
from rlx.cli.train import train
from rlx.errors import ConfigError
from rlx.store.folder import RunFolder
from rlx.util.config_keys import RESUME_MAY_CHANGE
from rlx.util.progress import notice


def main(arguments: list[str]) -> None:
    parser = parser_for("resume")
    add_run(parser, "a run's folder, or a sweep's")
    add_overrides(parser, f"{', '.join(RESUME_MAY_CHANGE)} or a sweep's launcher")
    parser.add_argument(
        "--retry-failed", action="store_true", help="in a sweep, also carry on the failed jobs"
    )
    parser.add_argument(
        "--checkpoint",
        type=int,
        metavar="STEP",
        help="go on from this one, and set later ones aside",
    )
    parser.add_argument(
        "--add",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUES",
        help="widen a grid's axes, as in seed=5,6",
    )
    parser.add_argument(
        "--latest-code",
        action="store_true",
        help="take today's modules and YAML, not the recorded ones",
    )
    args = parser.parse_intermixed_args(arguments)
    if (folder := RunFolder(args.run)).sweep.exists():
        from rlx.cli import sweep

        if args.checkpoint is not None:
            raise ConfigError("--checkpoint is for one run. Name the folder of a job.")
        sweep.resume(args)
        return
    if args.add:
        raise ConfigError(f"--add widens a sweep, but {folder.path} is none.")

    config, result = folder.read_config(), folder.read_result()
    if result["status"] == "finished" and not args.overrides and args.checkpoint is None:
        mend = "change the stop key that ended it" if result.get("stopped_by") else "add steps=MORE"
        notice(f"This run has finished. To extend it, {mend}.")
        show(run_summary(result, folder.path, config["algo"]["name"]))
        return

    from rlx.api.resume import reopen
    from rlx.config.stored import WhichCode
    from rlx.run.run import Occasion

    code: WhichCode = "at hand" if args.latest_code else "own"
    train(reopen(args.run, args.overrides, args.trust, Occasion(from_step=args.checkpoint), code))
