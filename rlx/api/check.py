"""`rlx check`: a few steps and one update, with nothing written."""

from dataclasses import replace

from rlx.api.env_faults import faults_of
from rlx.envs.factory import EnvFactory
from rlx.envs.tasks.variants import variant_named
from rlx.errors import ConfigError, DataError, RunError
from rlx.learner.learner import NonFiniteLoss
from rlx.learner.media import Media
from rlx.reproducibility.streams import seeded_globals
from rlx.run import nan_guard
from rlx.run.algorithm import learners_of
from rlx.run.plan import Plan
from rlx.store import tensor_files
from rlx.store.metrics import Meter

FEW_STEPS = 64


def check_run(plan: Plan) -> dict[str, float]:
    """Gives what the update logged."""
    algorithm, experience, step = plan.algorithm, plan.experience, 0
    eager = replace(plan.parts.device, compile=False)  # one update is not worth the wait
    for learner in learners_of(algorithm, *plan.addons):
        learner.prepare(eager, plan.parts.debug, schedules=plan.schedules)
    needed = algorithm.cadence.every if algorithm.learns_from == "rollouts" else FEW_STEPS
    own = {} if plan.parts.tasks.order else {None: plan.task.make_env}
    for name, make_env in [*own.items(), *plan.task.variants.items()]:
        if make_env is not None:
            with variant_named(name):
                _require_no_faults(make_env, plan)
    try:
        with (
            plan.parts.device.activated(),
            seeded_globals(plan.parts.seed, "training"),
            experience.opened(),
        ):
            while step < needed:
                step += experience.advance(step, Meter())
            experience.end_rollout(Meter())
            of_addons = {**plan.addons.update(step)}
            experience.before_update()
            logged = {**plan.kept_apart(algorithm.update(experience, step))}
            logged |= of_addons
            logged |= plan.addons.rehearse_next_task() if plan.boundaries else {}
            scalars = nan_guard.finite(
                {k: v for k, v in logged.items() if not isinstance(v, Media)}
            )
            parts = algorithm, plan.addons, experience, experience.sampler
            tensor_files.storable([part.state_dict() for part in parts])
            plan.unsaved.changed()
    except NonFiniteLoss as error:
        raise ConfigError(f"In the first update, {error}.") from None
    except RunError as error:
        if isinstance(error.__cause__, DataError):
            raise DataError(str(error)) from None
        raise
    return scalars


def _require_no_faults(make_env: EnvFactory, plan: Plan) -> None:
    seed, max_steps = plan.parts.seed, plan.parts.eval.max_steps
    with seeded_globals(seed, "diagnosis"):
        faults = list(faults_of(make_env, plan.task.spec.observation, max_steps, seed))
    if faults:
        raise DataError(f"The env {make_env.maker.registration.id} " + "\nIt also ".join(faults))
