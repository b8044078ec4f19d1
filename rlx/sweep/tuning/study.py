"""`hydra/sweeper=optuna`: a study whose trials are jobs, and whose winner is scored again."""

import math
import statistics
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import optuna
import sqlalchemy
from annotated_types import Interval
from omegaconf import DictConfig, OmegaConf
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState

from rlx.config.compose import Composer, explained, settle
from rlx.config.limits import MOST_JOBS
from rlx.config.validate import checked_section
from rlx.errors import ConfigError, RunError, UserError, nearest
from rlx.ranges import Count
from rlx.reproducibility.streams import derive_seed
from rlx.store.folder import RunFolder
from rlx.store.metrics import last_value, logged_names, read_curves
from rlx.sweep.folder import DATABASE, FORMAT, PARTIAL_DATABASE, Sweep
from rlx.sweep.job_file import Job, write_job
from rlx.sweep.launcher import Launcher
from rlx.sweep.migrations import changed_keys
from rlx.sweep.overrides import leaves, written
from rlx.sweep.preflight import beginning, new_sweep, search_space
from rlx.sweep.siblings import Sibling
from rlx.sweep.snapshot import composer_of, config_files
from rlx.sweep.tuning.experiment_file import write_experiment
from rlx.sweep.tuning.pruning import mark_pruned, pruner_of, score_at
from rlx.sweep.tuning.space import corners, space_of
from rlx.util.config_keys import Setting, flat
from rlx.util.files import write_json
from rlx.util.metric_names import direction_of
from rlx.util.progress import notice

NAME = "rlx"
UNDECIDED = "undecided"  # a trial's attribute: an evaluation that the pruner has yet to judge
CHANGEABLE = ("n_trials", "n_jobs")
JobCount = Annotated[int, Interval(ge=1, le=MOST_JOBS)]


@dataclass(frozen=True)
class Tuning:
    """The keys of `conf/hydra/sweeper/optuna.yaml`, but for `params`."""

    metric: str
    direction: Literal["maximize", "minimize"]
    n_trials: Count
    n_jobs: JobCount
    seeds: JobCount
    final_seeds: JobCount
    sampler: Literal["tpe", "random"]
    pruner: Literal["none", "median", "hyperband"]


def plan(composer: Composer, config: DictConfig) -> Sweep:
    """Checks the corners of the search space, and writes the study down."""
    sweep = new_sweep(config)
    with explained():
        node: Any = OmegaConf.to_container(config.hydra.sweeper, resolve=True)
    keys = {key: value for key, value in node.items() if key not in ("_target_", "params")}
    keys["pruner"] = keys.get("pruner") or "none"
    given = keys.get("direction")
    keys["direction"] = given or _direction_of(str(keys.get("metric")))
    sweep.study = {
        "direction_given": given is not None,
        "tuning": checked_section("hydra.sweeper", keys, Tuning),
        "overrides": [*search_space(config), *composer.typed],
        "evaluations": 1,
        **config_files(composer),
    }
    study = Study(sweep, composer)
    tried = [Job(label_of(corner), [], study.config(corner)) for corner in corners(study.space)]
    first = tried[0].config
    sweep.study |= {"seed": first["seed"], "corners": study.corner_configs()}
    metric, pruner = study.tuning.metric, study.tuning.pruner
    if metric in ("eval/value", "eval/unsupported"):
        if not first["eval"]["offline"]:
            raise ConfigError(f"Tuning for {metric} needs eval.offline=true.")
    elif metric.startswith("eval/") and not first["eval"]["episodes"]:
        raise ConfigError(f"Tuning for {metric} needs eval.episodes of at least 1.")
    if pruner != "none":
        counts = [job.config["steps"] / (job.config["eval"]["every"] or math.inf) for job in tried]
        if min(counts) <= 1 or not metric.startswith("eval/"):
            raise ConfigError(
                f"hydra.sweeper.pruner={pruner} goes by evaluations along the way. It needs an "
                "eval.every below `steps`, and a metric that starts with eval/."
            )
        sweep.study["evaluations"] = math.ceil(max(counts))
    with beginning(sweep, study.composer(next(corners(study.space))), tried):
        study.write_database([])
        sweep.write()
    return sweep


def _direction_of(metric: str) -> str:
    if (best := direction_of(metric)) is None:
        raise ConfigError(
            f"rlx cannot tell whether more or less {metric} is better. Add "
            "hydra.sweeper.direction=maximize or hydra.sweeper.direction=minimize."
        )
    return "minimize" if best == "lowest" else "maximize"


def change(sweep: Sweep, overrides: Sequence[str]) -> None:
    """Applies `hydra.sweeper.KEY=VALUE` overrides to a study that is carried on."""
    assert sweep.study is not None
    if not overrides:
        return
    before, given = Study(sweep), dict[str, Any]()
    changeable = CHANGEABLE if before.has_scores() else (*CHANGEABLE, "metric", "direction")
    for override in Composer([]).parse(overrides):
        key = override.key_or_group.removeprefix("hydra.sweeper.")
        if key not in changeable or key == override.key_or_group:
            allowed = ", ".join(f"hydra.sweeper.{key}" for key in changeable)
            raise ConfigError(
                f"`rlx resume` cannot change {override.key_or_group} of a study. "
                f"It can change its launcher, {allowed}."
            )
        given[key] = override.value()
    tuning = asdict(before.tuning) | given
    sweep.study["direction_given"] |= "direction" in given
    if "metric" in given and not sweep.study["direction_given"]:
        tuning["direction"] = _direction_of(str(given["metric"]))
    sweep.study["tuning"] = checked_section("hydra.sweeper", tuning, Tuning)
    if given.keys() & {"metric", "direction"}:
        Study(sweep).write_database(before.all_trials())  # Optuna keeps a study's first direction
    sweep.write()


class Study:
    """`files` reads the YAML, which by default is that of the sweep's snapshot."""

    def __init__(self, sweep: Sweep, files: Composer | None = None) -> None:
        assert sweep.study is not None
        self.sweep, self.record = sweep, sweep.study
        self.tuning = Tuning(**sweep.study["tuning"])
        self._composer = (files or composer_of(sweep, sweep.study)).with_overrides
        whole = self._composer(self.record["overrides"])
        parsed = whole.parse(whole.overrides)
        self.space = space_of(parsed)
        self._first: Sibling | None = None
        self._fixed = [
            typed
            for typed, override in zip(whole.typed, parsed, strict=True)
            if not override.is_sweep_override()
        ]

    def composer(self, values: dict[str, Any], *more: str) -> Composer:
        return self._composer([*self._fixed, *(f"{k}={v}" for k, v in values.items()), *more])

    def config(self, values: dict[str, Any], *more: str) -> dict[str, Any]:
        composer = self.composer(values, *more)
        return settle(composer.compose(), composer.origin)

    def write_database(self, trials: list[FrozenTrial]) -> None:
        """In one piece, since Optuna cannot open a database whose tables were cut short."""
        (partial := self.sweep.path / PARTIAL_DATABASE).unlink(missing_ok=True)
        self._opened(storage=_storage_at(partial)).add_trials(trials)
        partial.replace(self.sweep.path / DATABASE)

    def all_trials(self) -> list[FrozenTrial]:
        return self._opened().trials

    def trials(self) -> list[FrozenTrial]:
        """Without those that a kill cut off before they had all their values."""
        return [t for t in self.all_trials() if t.params.keys() == self.space.keys()]

    def has_scores(self) -> bool:
        return any(trial.state == TrialState.COMPLETE for trial in self.trials())

    def corner_configs(self) -> list[Setting]:
        """Unresolved, since an interpolation may give another value each time."""
        return [flat(self.composer(corner).unresolved()) for corner in corners(self.space)]

    def carry_on(self, launcher: Launcher, retry_failed: bool) -> dict[str, Any]:
        """Runs the trials that are left, and gives what `best.json` holds."""
        self._catch_up(launcher)
        while batch := self._next_batch():
            evaluation = None
            if self.tuning.pruner != "none":
                evaluation = 1 + min(len(trial.intermediate_values) for trial in batch)
                batch = [trial for trial in batch if len(trial.intermediate_values) < evaluation]
            names = {trial.number: self._trial_jobs(trial) for trial in batch}
            every = [name for jobs in names.values() for name in jobs]
            for _ in range(2):  # a job that is killed goes on once, and fails the second time
                left = launcher.left(every, retry_failed=False)
                launcher.run([n for n in left if self._midway(evaluation, [n]) is None], evaluation)
            for trial in batch:
                if (score := self._midway(evaluation, names[trial.number])) is None:
                    self._tell(trial, self._scores(names[trial.number]))
                else:
                    self._report(trial, score)
        return self._confirm(launcher, retry_failed)

    def _catch_up(self, launcher: Launcher) -> None:
        """Completes a decision that a kill cut short, and runs deleted jobs again."""
        scored = []
        for trial in self.trials():
            undecided = trial.intermediate_values.get(trial.user_attrs.get(UNDECIDED, 0))
            if trial.state == TrialState.PRUNED:
                mark_pruned(self._folders(list(self._seeds(trial))))
            elif trial.state == TrialState.COMPLETE:
                scored += self._trial_jobs(trial)
            elif trial.state == TrialState.RUNNING and undecided is not None:
                self._decide(trial, undecided)
        launcher.run(launcher.left(scored, retry_failed=False))

    def _folders(self, names: list[str]) -> list[RunFolder]:
        return [self.sweep.job(name) for name in names]

    def _midway(self, evaluation: int | None, names: list[str]) -> float | None:
        if evaluation is None:
            return None
        return score_at(evaluation, self._folders(names), self.tuning.metric)

    def _report(self, trial: FrozenTrial, score: float) -> None:
        live, evaluation = self._live(trial), len(trial.intermediate_values) + 1
        live.set_user_attr(UNDECIDED, evaluation)
        live.report(score, evaluation)
        self._decide(trial, score)

    def _decide(self, trial: FrozenTrial, score: float) -> None:
        """The jobs are marked first, so that `rlx status` never shows a pruned one as stopped."""
        live, jobs = self._live(trial), self._folders(self._trial_jobs(trial))
        if any(job.read_result()["status"] == "pruned" for job in jobs) or live.should_prune():
            mark_pruned(jobs)
            live.study.tell(live, state=TrialState.PRUNED)
            notice(f"Trial {trial.number} was pruned at {score:.4g}: {label_of(trial.params)}")
        else:
            live.set_user_attr(UNDECIDED, None)

    def _live(self, trial: FrozenTrial) -> optuna.Trial:
        return optuna.Trial(self._opened(), trial._trial_id)

    def _next_batch(self) -> list[FrozenTrial]:
        self._kept_keys()
        trials = self.trials()
        if not any(trial.state == TrialState.RUNNING for trial in trials):
            for number in range(len(trials), self.tuning.n_trials)[: self.tuning.n_jobs]:
                self._opened(self._sampler(number)).ask(self.space)
        return [trial for trial in self.trials() if trial.state == TrialState.RUNNING]

    def _seeds(self, trial: FrozenTrial, as_winner: bool = False) -> dict[str, str]:
        """The override of each job's seed, by its folder. A winner's seeds follow a trial's."""
        first, count, parent = self.record["seed"], self.tuning.seeds, f"trial_{trial.number}"
        if as_winner:
            first, count, parent = first + count, self.tuning.final_seeds, f"winner_{parent}"
        return {f"{parent}/seed_{seed}": f"seed={seed}" for seed in range(first, first + count)}

    def _trial_jobs(self, trial: FrozenTrial, as_winner: bool = False) -> list[str]:
        """Writes those that are missing. Values that do not go together give no jobs."""
        for name, seed in (seeds := self._seeds(trial, as_winner)).items():
            if (job := self.sweep.job(name)).job.exists():
                continue
            try:
                config = self.config(trial.params, seed)
            except UserError as error:
                if as_winner:
                    raise
                notice(f"Trial {trial.number} is not a valid config. {error}")
                return []
            if sibling := self._sibling():
                config = sibling.matched(self.composer(trial.params, seed), config)
            overrides = [*(f"{k}={v}" for k, v in trial.params.items()), seed]
            write_job(job, Job(label_of(trial.params), overrides, config))
        return list(seeds)

    def _sibling(self) -> Sibling | None:
        """The study's first job, to which every later one is matched."""
        for trial in self.trials() if self._first is None else ():
            name, seed = next(iter(self._seeds(trial).items()))
            if (job := self.sweep.job(name)).job.exists():
                composer = self.composer(trial.params, seed)
                self._first = Sibling.of(composer, job.read_job()["config"])
                break
        return self._first

    def _scores(self, names: list[str]) -> list[float] | None:
        """Each job's last value of the metric, or None if one failed."""
        jobs, metric = [self.sweep.job(name) for name in names], self.tuning.metric
        statuses = {job.read_result()["status"] for job in jobs}
        if "failed" in statuses and self.tuning.pruner != "none":  # the others have only paused
            return None
        if statuses - {"finished", "failed"}:
            if self.tuning.pruner != "none" and jobs[0].metrics.exists():
                self._require_logged(jobs[0])
            raise RunError(f"A job of {jobs[0].path.parent} was stopped before its end.")
        if statuses != {"finished"}:
            return None
        values = [last_value(read_curves(job.metrics, [metric])[metric]) for job in jobs]
        if None in values:
            self._require_logged(jobs[0])
        scores = [value for value in values if value is not None and math.isfinite(value)]
        return scores if len(scores) == len(values) else None

    def _require_logged(self, job: RunFolder) -> None:
        if (metric := self.tuning.metric) not in (
            names := logged_names(job.metrics)
        ) and not self.has_scores():
            raise ConfigError(
                f"hydra.sweeper.metric={metric} is not logged. {nearest(metric, names)} "
                "`rlx resume` can change it."
            )

    def _tell(self, trial: FrozenTrial, scores: list[float] | None) -> None:
        if scores is None:
            self._opened().tell(trial.number, state=TrialState.FAIL)
        else:
            self._opened().tell(trial.number, statistics.fmean(scores))
        outcome = "failed" if scores is None else f"scored {statistics.fmean(scores):.4g}"
        notice(f"Trial {trial.number} {outcome}: {label_of(trial.params)}")

    def _confirm(self, launcher: Launcher, retry_failed: bool) -> dict[str, Any]:
        """The best of many noisy scores is too good, so the winner runs on seeds of its own."""
        if not self.has_scores():
            raise RunError("Every trial failed. Each job's run.log has its traceback.")
        best = self._opened().best_trial
        names = self._trial_jobs(best, as_winner=True)
        experiment = self.sweep.path / "experiment" / "best.yaml"
        ran, keys = leaves(self.sweep.job(names[0]).read_job()["config"]), self._kept_keys()
        kept = [f"{key}={written(ran[key])}" for key in sorted(keys & ran.keys())]
        tuned = self.composer(best.params, *kept)
        write_experiment(experiment, tuned, f"Tuned: {label_of(best.params)}")
        launcher.run(launcher.left(names, retry_failed))
        if (scores := self._scores(names)) is None:
            raise RunError(f"The winner, trial {best.number}, failed on a seed of its own.")
        winner = {
            "format": FORMAT,
            "trial": best.number,
            "params": best.params,
            **{key: asdict(self.tuning)[key] for key in ("metric", "direction")},
            "trial_score": best.value,
            "final_score": statistics.fmean(scores),
            "final_scores": dict(zip(names, scores, strict=True)),
        }
        write_json(self.sweep.path / "best.json", winner)
        return winner

    def require_same_files(self) -> None:
        if changed := sorted({key for keys in self._changed_keys() for key in keys}):
            raise ConfigError(
                f"The study's config files have changed since it began, in {', '.join(changed)}. "
                "Its trials would not be comparable. Put the files back, or start another study."
            )

    def _changed_keys(self) -> list[set[str]]:
        """For each corner, those that the files now give another value than at the start."""
        return list(map(changed_keys, self.record["corners"], self.corner_configs()))

    def _kept_keys(self) -> set[str]:
        """Those whose default has changed, and that new jobs take from the study's first.

        It cannot stand in for a trial with other options, so such a change is refused.
        """
        first, *others = self._changed_keys()
        is_option = any(key.endswith(".name") for key in first)
        if is_option or any(keys != first for keys in others) or not self._sibling():
            self.require_same_files()
        return first

    def _sampler(self, number: int) -> BaseSampler:
        # Seeded for each trial, so that a study that was killed proposes the same as if it was not.
        seed = derive_seed(self.record["seed"], f"trial {number}")
        if self.tuning.sampler == "random":
            return RandomSampler(seed)
        with warnings.catch_warnings(action="ignore"):  # older releases call this experimental
            return TPESampler(seed=seed, constant_liar=True)

    @cached_property
    def _storage(self) -> RDBStorage:
        return _storage_at(self.sweep.path / DATABASE)

    def _opened(
        self, sampler: BaseSampler | None = None, storage: RDBStorage | None = None
    ) -> optuna.Study:
        return optuna.create_study(
            storage=storage or self._storage,
            sampler=sampler,
            pruner=pruner_of(self.tuning.pruner, self.record["evaluations"]),
            study_name=NAME,
            direction=self.tuning.direction,
            load_if_exists=True,
        )


def _storage_at(path: Path) -> RDBStorage:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    url = sqlalchemy.URL.create("sqlite", database=str(path))
    return RDBStorage(url.render_as_string())


def label_of(values: dict[str, Any]) -> str:
    return " ".join(
        f"{key.lstrip('+')}={f'{value:.4g}' if isinstance(value, float) else value}"
        for key, value in values.items()
    )
