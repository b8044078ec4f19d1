"""Starting a sweep of either kind, or opening one to carry it on."""

from dataclasses import replace
from importlib.util import find_spec

from hydra.types import RunMode

from rlx.config.compose import ROOT, Composer
from rlx.config.hydra_main import GRID
from rlx.config.imports import import_modules
from rlx.errors import ConfigError, install_hint
from rlx.store.folder import RunFolder
from rlx.store.provenance import named_modules
from rlx.sweep import grid, growth, migrations
from rlx.sweep.folder import Sweep, kind_of
from rlx.sweep.launcher import Launcher, recorded_config
from rlx.sweep.order import Order
from rlx.sweep.preflight import ON_THIS_MACHINE
from rlx.sweep.snapshot import composer_of, open_snapshot, take_snapshot, todays_composer
from rlx.sweep.writing import undone_on_error
from rlx.util.files import locked
from rlx.util.progress import notice

STUDY = "rlx.sweep.tuning.study.Study"


def start_sweep(composer: Composer) -> Launcher:
    config = composer.compose(RunMode.MULTIRUN)
    if (sweeper := config.hydra.sweeper._target_) == GRID:
        sweep = grid.plan(composer, config)
    elif migrations.MOVED_SWEEPERS.get(sweeper, sweeper) == STUDY:
        _require_optuna()
        from rlx.sweep.tuning import study

        sweep = study.plan(composer, config)
    else:
        raise ConfigError(f"rlx cannot sweep with {sweeper}. Use hydra/sweeper=basic or optuna.")
    order = Order(sweep.path, trust=True, code=open_snapshot(sweep, trust=True))
    return Launcher(config, sweep, order)


def reopen_sweep(folder: str, request: growth.Request) -> Launcher:
    overrides, trust = request.overrides, request.trust
    sweep = Sweep.read(folder, trust)
    launching = [
        o for o in overrides if o.lstrip("+~").startswith(("hydra/launcher", "hydra.launcher"))
    ]
    rest = tuple(override for override in overrides if override not in launching)
    if sweep.study is not None:
        _require_optuna()
        if request.added:
            raise ConfigError("--add widens a grid. For a study, raise hydra.sweeper.n_trials.")
    config = recorded_config(sweep, launching)
    with locked(sweep.path), undone_on_error(sweep.path):
        migrations.complete(sweep)
        if request.latest_code:
            _take_latest_code(sweep, trust)
        open_snapshot(sweep, trust)
        if sweep.study is None:
            here = kind_of(config.hydra.launcher) in ON_THIS_MACHINE
            growth.revise(sweep, replace(request, overrides=rest), here)
        else:
            from rlx.sweep.tuning import study

            composer_of(sweep, sweep.study, trust)
            study.change(sweep, rest)
    order = Order(sweep.path, sweep.changes, trust, open_snapshot(sweep, trust))
    return Launcher(config, sweep, order)


def _take_latest_code(sweep: Sweep, trust: bool) -> None:
    sweep.require_trust(trust, "import what it names")
    configs = [RunFolder(job.parent).read_job()["config"] for job in sweep.path.rglob("job.yaml")]
    import_modules(sorted({name.partition(".")[0] for c in configs for name in named_modules(c)}))
    record = sweep.study or sweep.grid or {"config_dirs": [], "config_name": ROOT}
    composer = todays_composer(record)
    if sweep.study is not None:
        from rlx.sweep.tuning.study import Study

        Study(sweep, composer).require_same_files()
    (sweep.path / "code").mkdir(exist_ok=True)  # so that the new one counts as later in any case
    take_snapshot(sweep, composer, configs)
    if sweep.grid is not None:
        sweep.grid["earlier_jobs"] = len(sweep.jobs)  # whose YAML a new job is not held to
    notice("From here on, the sweep's jobs run today's code.")


def _require_optuna() -> None:
    if find_spec("optuna") is None:
        raise ConfigError(f"hydra/sweeper=optuna needs Optuna. {install_hint('optuna')}")
