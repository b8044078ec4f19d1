"""`rlx check`: a few steps and one update, with nothing written."""

from dataclasses import replace
from typing import Any

from rlx.api.env_faults import faults_of
from rlx.envs.factory import EnvFactory
from rlx.envs.games.making import GameFactory
from rlx.envs.games.trial import faults_of_game
from rlx.envs.tasks.variants import variant_named
from rlx.errors import ConfigError, DataError, RunError
from rlx.learner.learner import NonFiniteLoss
from rlx.learner.media import Media
from rlx.reproducibility.streams import seeded_globals
from rlx.run import nan_guard
from rlx.run.algorithm import learners_of
from rlx.run.plan import Plan
from rlx.run.trainee import Trainee
from rlx.store import tensor_files
from rlx.store.metrics import Meter

FEW_STEPS, MOST_STEPS = 64, 1_000_000


def check_run(plan: Plan) -> dict[str, float]:
    """Gives what the update logged."""
    eager = replace(plan.parts.device, compile=False)  # one update is not worth the wait
    for trainee in plan.trainees:
        for learner in learners_of(trainee.algorithm, *trainee.addons):
            learner.prepare(eager, plan.parts.debug, schedules=trainee.schedules)
    own = {} if plan.parts.tasks.order else {None: plan.task.make_env}
    for name, make_env in [*own.items(), *plan.task.variants.items()]:
        if make_env is not None:
            with variant_named(name):
                _require_no_faults(make_env, plan)
    try:
        with (
            plan.parts.device.activated(),
            seeded_globals(plan.parts.seed, "training"),
            plan.source.opened(),
        ):
            logged = _first_updates(plan)
            scalars = nan_guard.finite(
                {k: v for k, v in logged.items() if not isinstance(v, Media)}
            )
            for trainee in plan.trainees:
                parts = plan.source, *trainee.parts(0).values()
                tensor_files.storable([part.state_dict() for part in parts])
                trainee.unsaved.changed()
    except NonFiniteLoss as error:
        raise ConfigError(f"In the first update, {error}.") from None
    except RunError as error:
        if isinstance(error.__cause__, DataError):
            raise DataError(str(error)) from None
        raise
    return scalars


def _first_updates(plan: Plan) -> dict[str, Any]:
    waiting, logged, step = list(plan.trainees), dict[str, Any](), 0
    while waiting:
        before, step = step, step + plan.source.advance(step, Meter())
        for trainee in [each for each in waiting if _has_enough(each, before, step)]:
            waiting.remove(trainee)
            trainee.data.end_rollout(Meter())
            of_addons = {**trainee.addons.update(step)}
            trainee.data.before_update()
            logged |= trainee.named({**trainee.update(step, plan.metric_names), **of_addons})
            logged |= trainee.addons.rehearse_next_task() if plan.boundaries else {}
        if waiting and waiting[0].name and step > MOST_STEPS:
            raise ConfigError(
                f"In {step:,} steps, {waiting[0].name} has moved too seldom for an update."
            )
    return logged


def _has_enough(trainee: Trainee, before: int, after: int) -> bool:
    is_due, ring = trainee.data.updates_due(before, after), trainee.data.ring
    if trainee.algorithm.learns_from == "rollouts":
        return bool(is_due)
    return after >= FEW_STEPS and (ring is None or len(ring) > 0)


def _require_no_faults(make_env: EnvFactory, plan: Plan) -> None:
    seed, max_steps = plan.parts.seed, plan.parts.eval.max_steps
    with seeded_globals(seed, "diagnosis"):
        if isinstance(make_env, GameFactory):
            faults = list(faults_of_game(make_env, seed))
        else:
            faults = list(faults_of(make_env, plan.task.spec.observation, max_steps, seed))
    if faults:
        raise DataError(f"The env {make_env.maker.registration.id} " + "\nIt also ".join(faults))
