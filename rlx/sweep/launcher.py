"""Handing jobs to one of Hydra's launchers."""

import copy
import secrets
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

from rlx.config.compose import Composer, explained
from rlx.config.validate import check_values
from rlx.errors import RunError
from rlx.run.signals import Interrupted, handling
from rlx.store.folder import RunFolder
from rlx.sweep import job as jobs
from rlx.sweep.folder import Sweep, kind_of
from rlx.sweep.inputs import Datasets, dataset_of, keep_source, other_runs
from rlx.sweep.order import Order
from rlx.sweep.workers import ray_cluster, slurm
from rlx.sweep.workers.gpus import visible_gpus
from rlx.sweep.workers.supervisor import Supervisor
from rlx.sweep.writing import no_space
from rlx.util.files import locked
from rlx.util.progress import notice

RAY_RETRIES = 2


def launcher_of(config: DictConfig) -> tuple[Any, Any]:
    """The `launcher` and `environment` of a `Sweep`, with their interpolations."""
    nodes = config.hydra.launcher, config.hydra.job.env_set
    return OmegaConf.to_container(nodes[0]), OmegaConf.to_container(nodes[1])


def recorded_config(sweep: Sweep, overrides: Sequence[str]) -> DictConfig:
    """Hydra's config with the sweep's own launcher, unless `overrides` choose or change it."""
    if any(override.startswith("hydra/launcher=") for override in overrides):
        config = Composer(overrides).compose()
    else:
        config = Composer([]).compose()
        config.hydra.launcher = sweep.launcher
        Composer([]).apply(overrides, config)
    config.hydra.job.env_set = sweep.environment
    return config


class Launcher:
    """`config` is Hydra's, for the sweep as a whole. Each job's own is in its folder."""

    def __init__(self, config: DictConfig, sweep: Sweep, order: Order) -> None:
        self.config, self.sweep, self.order = config, sweep, order
        self._kind = kind_of(config.hydra.launcher)
        self._datasets = Datasets(sweep.path)
        self._callbacks = Callbacks(config)
        JobRuntime().set("name", "rlx")
        config.hydra.sweep.dir = str(sweep.path).replace("${", r"\${")
        config.hydra.sweep.subdir, config.hydra.job.name = ".", "rlx"
        self._most_workers = config.hydra.launcher.get("n_jobs")

    @contextmanager
    def driving(self) -> Iterator[None]:
        """One process at a time drives a sweep. Hydra's callbacks hear of its start and end."""
        told = {"config": self.config, "config_name": self.config.hydra.job.config_name}
        with locked(self.sweep.path):
            self._callbacks.on_multirun_start(**told)
            try:
                yield
            finally:
                self._callbacks.on_multirun_end(**told)

    def left(self, names: Sequence[str], retry_failed: bool) -> list[str]:
        runnable = (name for name in names if self.sweep.can_run(name, retry_failed))
        return [name for name in runnable if not self.order.is_done(self.sweep.job(name))]

    def run(self, names: Sequence[str], evaluations: int | None = None) -> bool:
        """Runs these jobs, or their first `evaluations`, and says whether all of them finished."""
        self._settle_inputs(names)
        order = replace(
            self.order,
            evaluations=evaluations,
            datasets=self._datasets.hashes,
            shares_gpus=self._kind != "slurm",
        )
        outcomes = self._launch(names, order)
        # Ray has no notion of cancelling, so a job that was cut off there has lost its node.
        for _ in range(RAY_RETRIES if self._kind == "ray" else 0):
            if lost := [name for name, status in outcomes.items() if status == jobs.INTERRUPTED]:
                outcomes |= self._launch(lost, order)
        if jobs.DISK_FULL in outcomes.values():
            raise no_space()
        return set(outcomes.values()) <= {jobs.DONE}

    def _settle_inputs(self, names: Sequence[str]) -> None:
        for job in map(self.sweep.job, names):
            first = job.read_job()["config"]
            if dataset_of(first) or other_runs(first):
                config = check_values(self.order.config_of(job))
                self._datasets.require_same(first, config)
                if not job.config.exists():
                    keep_source(self.sweep.path, config)

    def _must_choose_gpus(self, names: Sequence[str]) -> bool:
        """A process keeps the GPUs that it saw first, and memory on them while it waits."""
        if not (gpus := visible_gpus()):
            return False
        return any(
            device in jobs.MAY_USE_GPU and (len(gpus) > 1 or limit is not None)
            for device, limit, _ in (self.order.placement(self.sweep.job(name)) for name in names)
        )

    def _launch(self, names: Sequence[str], order: Order) -> dict[str, int]:
        if not names:
            return {}
        node, variables = self.config.hydra.launcher, {}
        if self._kind == "joblib":
            import joblib

            # It shares the cores out among its workers, so there must be none that is idle.
            node.n_jobs = min(joblib.effective_n_jobs(self._most_workers), len(names))
        elif self._kind == "ray":
            configs = [self.sweep.job(name).read_job()["config"] for name in names]
            ray_cluster.prepare(node.ray, self.sweep.path, configs)
            variables = ray_cluster.forwarded_variables(configs)
        stop, supervisor = self.sweep.path / f".stop-{secrets.token_hex(4)}", None
        if self._kind != "basic" or self._must_choose_gpus(names):
            supervisor = Supervisor(order, stop, variables, hides_gpus=self._kind == "local")
        context = HydraContext(_JobLoader(), self._callbacks)  # type: ignore[arg-type]
        task = partial(_task, order, supervisor)
        with explained():
            launcher = Plugins.instance().instantiate_launcher(context, task, self.config)
        listed = [[name, self.sweep.job(name).read_job()["label"]] for name in names]
        with _stopping_through(stop) if supervisor else nullcontext():
            try:
                if self._kind in ("slurm", "local"):
                    returned = slurm.launch(launcher, self._kind, listed, stop)
                else:
                    returned = [done.return_value for done in launcher.launch(listed, 0)]
            except Exception as error:
                raise RunError(f"The launcher failed. {type(error).__name__}: {error}") from error
            return dict(zip(names, returned, strict=True))


class _JobLoader:
    """Stands in for Hydra's loader, so that a file edited in mid-sweep changes no job."""

    def load_sweep_config(self, config: DictConfig, listed: list[str]) -> DictConfig:
        own = copy.deepcopy(config)
        with open_dict(own):
            own.job = listed[0].encode()  # as bytes, which are never interpolated
        return own


def _task(order: Order, supervisor: Supervisor | None, config: DictConfig) -> int:
    job = RunFolder(order.sweep / (name := config.job.decode()))
    if supervisor is not None:
        return supervisor.run(job, name)
    if (status := jobs.work(job, order)) == jobs.DISK_FULL:
        raise no_space()
    return status


@contextmanager
def _stopping_through(stop: Path) -> Iterator[None]:
    """On a signal, has the jobs checkpoint and waits for them. A second signal does not wait."""
    caught: list[int] = []

    def note(number: int, _: object) -> None:
        caught.append(number)
        if len(caught) > 1:
            raise Interrupted(number)
        stop.touch()
        notice(f"Stopping on {signal.Signals(number).name}, after each job's checkpoint.")

    try:
        with handling(note):
            yield
    except RunError:
        if not caught:
            raise
    else:
        stop.unlink(missing_ok=True)
    if caught:
        raise Interrupted(caught[0])
