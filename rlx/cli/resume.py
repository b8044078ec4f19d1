"""`rlx resume RUN [overrides]`."""

from rlx.cli.arguments import add_overrides, add_run, parser_for
from rlx.cli.summary import run_summary, show
from rlx.cli.train import train
from rlx.progress import notice
from rlx.run.folder import RunFolder


def main(arguments: list[str]) -> None:
    parser = parser_for("resume")
    add_run(parser)
    add_overrides(parser, "steps, eval, checkpoint, logger, device, env.vector or debug")
    args = parser.parse_intermixed_args(arguments)

    folder = RunFolder(args.run)
    config, result = folder.read_config(), folder.read_record(folder.result)
    if result and result["status"] == "finished" and not args.overrides:
        notice("This run has finished. To extend it, add steps=MORE.")
        show(run_summary(result, folder.path, config["algo"]["name"]))
        return

    from rlx.config.loading import reopen

    train(reopen(args.run, args.overrides, args.trust))
