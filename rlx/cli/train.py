"""`rlx [overrides]`: train, or sweep with -m. The flags are Hydra's."""

import argparse
import importlib.metadata
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlx.cli import COMMANDS
from rlx.cli.arguments import Parser, add_overrides
from rlx.cli.summary import run_summary, show, table
from rlx.errors import ConfigError, nearest
from rlx.util.progress import notice

if TYPE_CHECKING:
    from rlx.config.compose import Composer
    from rlx.run.run import Run

EXAMPLES = """examples:
  rlx +experiment=atari_bc
  rlx algo=sac env.id=Pendulum-v1 steps=2e4
  rlx -m +experiment=cartpole_ppo seed=0,1,2
  rlx +experiment=cartpole_ppo --cfg job --resolve"""


def main(arguments: list[str]) -> None:
    parser = _parser()
    args = parser.parse_intermixed_args(arguments)
    for word in args.overrides:
        if word.isalpha():
            raise ConfigError(
                f"{word} is neither a command nor key=value. {nearest(word, COMMANDS)}"
            )

    from rlx.config.hydra_main import launch

    launch(args, parser, _job, _sweep)


def train(run: "Run") -> dict[str, Any]:
    try:
        result = run.train()
    except KeyboardInterrupt:
        if run.plan.parts.place.rank == 0:
            notice(f"Interrupted. To carry on: rlx resume {shlex.quote(str(run.folder))}")
        raise
    if run.plan.parts.place.rank == 0:
        show(run_summary(result, run.folder, run.config["algo"]["name"]))
    return result


def _job(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    from rlx.api.build import build_checked

    return train(build_checked(config, folder))


def _sweep(composer: "Composer") -> None:
    from rlx.cli import sweep

    sweep.start(composer)


def _parser() -> argparse.ArgumentParser:
    commands = table([(f"  rlx {name}", purpose) for name, purpose in COMMANDS.items()])
    parser = Parser(
        "rlx",
        usage="rlx [KEY=VALUE ...] [flags]\n       rlx COMMAND ...",
        description=f"Trains the run that the overrides describe.\n\ncommands:\n{commands}",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_overrides(parser, "+experiment=NAME, GROUP=OPTION, or any key of the config")
    flag = parser.add_argument
    flag("--version", action="version", version=f"rlx {importlib.metadata.version('rlx')}")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--run", "-r", action="store_true", help="run one job (the default)")
    mode("--multirun", "-m", action="store_true", help="run every combination of the values")
    mode("--cfg", "-c", choices=["job", "hydra", "all"], help="show the config instead of running")
    topics = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
    mode(
        "--info",
        "-i",
        nargs="?",
        const="all",
        choices=topics,
        metavar="TOPIC",
        help="how Hydra composed it",
    )
    mode("--shell-completion", "-sc", action="store_true", help="install Hydra's tab completion")
    mode("--hydra-help", action="store_true", help="Hydra's own help")
    flag("--resolve", action="store_true", help="with --cfg: resolve interpolations")
    flag("--package", "-p", help="with --cfg: show only this part")
    flag("--config-dir", "-cd", metavar="DIR", help="one more folder of groups")
    flag("--config-path", "-cp", metavar="DIR", help="the same as --config-dir")
    flag("--config-name", "-cn", metavar="NAME", help="another root config")
    return parser
