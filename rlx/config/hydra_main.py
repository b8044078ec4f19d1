"""Handing a command line to Hydra: one run, a sweep, or one of its own flags."""

import argparse
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from hydra._internal.hydra import Hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rlx.config.compose import ROOT, Composer, explained, settle
from rlx.ranks.starting import starting_ahead
from rlx.util.files import require_writable
from rlx.util.progress import notice

GRID = "hydra._internal.core_plugins.basic_sweeper.BasicSweeper"

Job = Callable[[dict[str, Any], Path], Any]
"""Takes a checked config and the folder to run it in."""


def launch(
    args: argparse.Namespace,
    parser: argparse.ArgumentParser,
    job: Job,
    sweep: Callable[[Composer], None],
) -> None:
    for name in ("MINARI_DATASETS_PATH", "RLX_CACHE_DIR"):  # hydra.job.chdir must not move them
        if os.environ.get(name):
            os.environ[name] = str(Path(os.environ[name]).absolute())
    folders = [folder for folder in (args.config_dir, args.config_path) if folder]
    composer = Composer(args.overrides, folders, args.config_name or ROOT)
    name, overrides = composer.name, composer.overrides
    GlobalHydra.instance().clear()
    GlobalHydra.instance().initialize(hydra := Hydra("rlx", composer.loader))
    try:
        if args.hydra_help:
            hydra.hydra_help(name, parser, args)
        elif args.shell_completion:
            hydra.shell_completion(name, args.overrides)
        elif args.cfg or args.info:
            composer.check_keys()
            with explained(composer):
                if args.cfg:
                    hydra.show_cfg(name, overrides, args.cfg, args.package, args.resolve)
                else:
                    hydra.show_info(args.info, name, overrides)
        elif args.multirun or _implies_sweep(composer):
            _tell_if_unused(args.overrides, "hydra.run.dir", "A sweep's folder is hydra.sweep.dir.")
            sweep(composer)
        else:
            _tell_if_unused(args.overrides, "hydra.sweep.dir", "A sweep needs -m.")
            _run(hydra, composer, job)
    finally:
        GlobalHydra.instance().clear()


def _run(hydra: Hydra, composer: Composer, job: Job) -> None:
    config = composer.compose()
    processes = OmegaConf.select(config, "device.processes", throw_on_resolution_failure=False)
    with starting_ahead(processes):
        # Checked before Hydra makes the folder, so that a mistake leaves none behind.
        task = partial(_task, job, settle(config, composer.origin))
        with explained():
            HydraConfig.instance().set_config(config)
            require_writable(Path(config.hydra.run.dir), "Choose another hydra.run.dir.")
        if error := hydra.run(composer.name, task, composer.overrides).return_value:
            raise error


def _tell_if_unused(overrides: list[str], key: str, hint: str) -> None:
    if any(override.startswith(f"{key}=") for override in overrides):
        notice(f"{key} has no effect here. {hint}")


def _implies_sweep(composer: Composer) -> bool:
    hydra = composer.compose(RunMode.MULTIRUN).hydra
    return bool(hydra.mode == RunMode.MULTIRUN or hydra.sweeper._target_ != GRID)


def _task(job: Job, config: dict[str, Any], _: DictConfig) -> Exception | None:
    """Gives an error instead of raising it, to which Hydra would add a line of its own."""
    folder = Path(HydraConfig.get().runtime.output_dir)
    try:
        job(config, folder)
    except Exception as error:
        return error
    finally:
        with suppress(OSError):
            folder.rmdir()  # Hydra makes it first, so a refused run would leave it empty
    return None
