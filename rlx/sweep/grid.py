"""A sweep over every combination of the given values."""

from collections import Counter

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from rlx.config.compose import Composer, explained, settle
from rlx.config.instantiate import instantiated
from rlx.config.validate import check_values
from rlx.errors import ConfigError
from rlx.sweep.folder import Sweep, kind_of
from rlx.sweep.launcher import Launcher
from rlx.sweep.preflight import ON_THIS_MACHINE, check_fit, new_sweep, search_space
from rlx.util.progress import Progress


def plan(composer: Composer, config: DictConfig) -> Sweep:
    """Checks every job, and then writes them down."""
    sweep, grid = new_sweep(config), composer.jobs(search_space(config))
    shared = set.intersection(*(set(job.typed) for job in grid))
    labels, configs = [], []
    with Progress("Checking", len(grid), "jobs") as progress:
        for number, job in enumerate(grid):
            own = [override.lstrip("+") for override in job.typed if override not in shared]
            labels.append(" ".join(part for part in own if not part.startswith("seed=")))
            configs.append(settle(composed := job.compose(), job.origin))
            sweep.jobs.append(_folder_name(composed, number))
            progress.update(number + 1)

    folders = [sweep.job(name) for name in sweep.jobs]
    path, count = Counter(folder.path for folder in folders).most_common(1)[0]
    if count > 1:
        raise ConfigError(
            f"hydra.sweep.subdir gives {count} jobs the folder {path}. "
            "Put ${hydra.job.num} in it."
        )
    for folder in folders:
        folder.require_unused()
    check_fit(sweep, zip(labels, configs, strict=True))
    for folder, label, settled in zip(folders, labels, configs, strict=True):
        folder.write_job(settled, label)
    sweep.write()
    return sweep


def checked_jobs(launcher: Launcher, retry_failed: bool) -> list[str]:
    """The jobs that are left. A mistake in a resume's overrides is refused before any starts."""
    sweep, order = launcher.sweep, launcher.order
    left = launcher.left(sweep.jobs, retry_failed)
    if order.overrides and not left:
        raise ConfigError(
            f"No job is left for {' '.join(order.overrides)} to apply to. To extend the finished "
            "ones, add steps=MORE."
        )
    here = kind_of(launcher.config.hydra.launcher) in ON_THIS_MACHINE
    for job in map(sweep.job, left):
        config = check_values(order.config_of(job), groups=("device", "logger", "env"))
        if order.overrides:
            # Each refuses what this machine lacks. A device that was only recorded falls back.
            named = here and any(override.startswith("device=") for override in order.overrides)
            instantiated(dict, config, ["logger", "device"] if named else ["logger"])
        if (done := job.read_result()["steps"]) - config["steps"] >= config["env"].get(
            "num_envs", 1
        ):
            raise ConfigError(
                f"steps={config['steps']} is less than the {done} done in {job.path}."
            )
    return left


def _folder_name(config: DictConfig, number: int) -> str:
    job = config.hydra.job
    job.num, job.id = number, str(number)
    job.override_dirname = job.override_dirname.replace("++", "")  # as the user typed them
    HydraConfig.instance().set_config(config)
    with explained():
        return str(config.hydra.sweep.subdir)
