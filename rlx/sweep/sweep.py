"""Starting a sweep of either kind, or opening one to carry it on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

from hydra.types import RunMode

from rlx.config.compose import Composer
from rlx.config.hydra_main import GRID
from rlx.errors import ConfigError, install_hint
from rlx.sweep import grid
from rlx.sweep.folder import Sweep
from rlx.sweep.job import Order
from rlx.sweep.launcher import Launcher, recorded_config
from rlx.util.files import locked

STUDY = "rlx.sweep.tuning.Study"  # as users' files name it


def start_sweep(composer: Composer) -> Launcher:
    config = composer.compose(RunMode.MULTIRUN)
    if (sweeper := config.hydra.sweeper._target_) == GRID:
        sweep = grid.plan(composer, config)
    elif sweeper == STUDY:
        _require_optuna()
        from rlx.sweep import study

        sweep = study.plan(composer, config)
    else:
        raise ConfigError(f"rlx cannot sweep with {sweeper}. Use hydra/sweeper=basic or optuna.")
    return Launcher(config, sweep, Order(trust=True))


def reopen_sweep(folder: str, overrides: Sequence[str], trust: bool) -> Launcher:
    sweep = Sweep.read(folder, trust)
    launching = [
        o for o in overrides if o.lstrip("+~").startswith(("hydra/launcher", "hydra.launcher"))
    ]
    rest = tuple(override for override in overrides if override not in launching)
    config = recorded_config(sweep, launching)
    if sweep.study is None:
        return Launcher(config, sweep, Order(rest, trust))
    _require_optuna()
    from rlx.sweep import study

    if rest:
        with locked(sweep.path):
            study.change(sweep, rest)
    return Launcher(config, sweep, Order(trust=trust))


@contextmanager
def driving(launcher: Launcher) -> Iterator[None]:
    """One process at a time drives a sweep. Hydra's callbacks hear of its start and end."""
    told = {"config": launcher.config, "config_name": launcher.config.hydra.job.config_name}
    with locked(launcher.sweep.path):
        launcher.callbacks.on_multirun_start(**told)
        try:
            yield
        finally:
            launcher.callbacks.on_multirun_end(**told)


def _require_optuna() -> None:
    if find_spec("optuna") is None:
        raise ConfigError(f"hydra/sweeper=optuna needs Optuna. {install_hint('optuna')}")
