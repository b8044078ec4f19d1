"""A run's `variants`, and the envs that training and evaluation make of them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

from rlx.envs.factory import EnvFactory
from rlx.envs.layout import with_one_layout
from rlx.envs.maker import is_atari
from rlx.envs.native.maker import NativeMaker
from rlx.envs.options import EnvOption, Registered
from rlx.envs.tasks.assignments import Assignment, assignments
from rlx.envs.tasks.attribute import Attribute
from rlx.envs.tasks.options import Tasks
from rlx.envs.wrappers import Wrappers
from rlx.errors import ConfigError, UserError, nearest
from rlx.util.config_keys import flat, within
from rlx.util.schedule import Schedule, is_number

FULL_ACTIONS = "full_action_space"


@dataclass(frozen=True)
class Variant:
    id: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    set: dict[str, Any] = field(default_factory=dict)
    wrappers: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Stage:
    """A span of training in the same envs. It pickles without torch, for a worker."""

    start: int
    envs: list[EnvFactory]  # several for a mixture
    shares: list[int] = field(default_factory=lambda: [1])
    seamless: bool = False  # the envs of the stage before go on
    longest_turn: int | None = None  # of a mixture's task


@contextmanager
def variant_named(name: str | None) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        if name is None or f"variants.{name}" in str(error):
            raise
        raise ConfigError(f"With variants.{name}: {error}") from None


class Variants:
    """`seed` is the one that the run trained with. `env` becomes what all its tasks need."""

    def __init__(
        self,
        env: EnvOption,
        wrapper: Wrappers,
        variants: dict[str, Variant],
        tasks: Tasks,
        seed: int,
    ) -> None:
        self.env, self.wrappers, self.tasks, self._seed = env, wrapper, tasks, seed
        self._variants, self._made = variants, dict[str, EnvFactory]()
        self.require(tasks.order, "tasks.order")
        self._task_names = list(dict.fromkeys(tasks.order))
        self.env = self._for_all_tasks()

    def require(self, names: Sequence[str], key: str) -> None:
        for name in names:
            if name not in self._variants:
                mend = f"To make it, add such a key as variants.{name}.kwargs.NAME=VALUE."
                hint = f"{nearest(name, self._variants)} {mend}" if self._variants else mend
                raise ConfigError(f"{key} names {name}, which is not among `variants`. {hint}")

    def factory(self, name: str) -> EnvFactory:
        if name not in self._made:
            with variant_named(name):
                made = with_one_layout(self._unchecked(name))
                self._made[name] = replace(made, label=self._label(name, made))
        return self._made[name]

    def stages(self) -> list[Stage]:
        """Of a run with tasks."""
        tasks, envs = self.tasks, [self.factory(name) for name in self.tasks.order]
        native = [isinstance(env.maker, NativeMaker) for env in envs]
        if any(native) and (not tasks.in_turn or tasks.drift or not all(native)):
            raise ConfigError(
                "A mixture, a drift and a sequence with any single env need single envs "
                "throughout. Use env.vector=sync or env.vector=async."
            )
        if not tasks.in_turn:
            assert tasks.turn_steps != "auto"
            return [Stage(0, envs, tasks.lengths, longest_turn=tasks.turn_steps)]
        ends = list(accumulate(tasks.lengths))
        starts = [0, *ends[:-1]]
        if not tasks.drift:
            return [Stage(start, [env]) for start, env in zip(starts, envs, strict=True)]
        drifting = self._drifting(envs, ends)
        return [Stage(start, [drifting], seamless=start > 0) for start in starts]

    def _unchecked(self, name: str) -> EnvFactory:
        variant, own = self._variants[name], self.env
        if not (isinstance(own, Registered) and (variant.id or own.id)):
            raise ConfigError("The run has no env to vary. Use env=gym env.id=...")
        given = assignments(variant.set, f"variants.{name}.set")
        removed = [path for path, assignment in given.items() if assignment.value is None]
        for path in (p for p in removed if not any(within(held, p) for held in own.assignments)):
            raise ConfigError(f"variants.{name}.set.{path}=null takes nothing of env.set away.")
        for label in (label for label, wrap in variant.wrappers.items() if wrap is None):
            if label not in self.wrappers.steps:
                raise ConfigError(f"variants.{name}.wrappers.{label}=null removes no wrapper.")
        # What the variant passes as an argument, the run's own `set` must not overwrite.
        replaced = (*flat(variant.kwargs), *given)
        inherited = {p: each for p, each in own.assignments.items() if not within(p, *replaced)}
        kwargs = _merged(own.kwargs, variant.kwargs)
        option = replace(own, id=variant.id or own.id, kwargs=kwargs)
        maker = option.maker(self._seed, inherited | given)
        assert maker is not None
        return option.factory(maker, self.wrappers.followed_by(variant.wrappers))

    def _label(self, name: str, made: EnvFactory) -> tuple[int, int] | None:
        if not self.tasks.label:
            return None
        if name not in self._task_names:
            raise ConfigError("It is not in tasks.order, so tasks.label=true has no label for it.")
        if isinstance(made.maker, NativeMaker):
            raise ConfigError("tasks.label=true needs single envs. Use env.vector=async.")
        return self._task_names.index(name), len(self._task_names)

    def _for_all_tasks(self) -> EnvOption:
        env, makers = self.env, []
        for name in self._task_names:
            with variant_named(name):
                makers.append(self._unchecked(name).maker)
        if not (makers and isinstance(env, Registered)):
            return env
        if len({m.registration.id for m in makers if is_atari(m.registration)}) > 1:
            env = replace(env, kwargs={FULL_ACTIONS: True} | env.kwargs)
        is_native = all(isinstance(maker, NativeMaker) for maker in makers)
        return replace(env, vector="native") if is_native else env

    def _drifting(self, envs: list[EnvFactory], ends: list[int]) -> EnvFactory:
        """One env, which has each task's numbers by the end of that task's steps."""
        first, order = envs[0], self.tasks.order
        for name in order:
            if replace(self._variants[name], set={}) != replace(self._variants[order[0]], set={}):
                raise ConfigError(
                    f"With tasks.drift=true the tasks may differ only in `set`, but {name} and "
                    f"{order[0]} differ in id, kwargs or wrappers. Move the numbers under `set`."
                )
        moving: dict[str, Assignment] = {}
        with replace(first.maker, assignments={})() as bare:
            for env in envs:
                for path, assignment in env.maker.assignments.items():
                    own = replace(assignment, value=Attribute(bare.unwrapped, assignment).plain())
                    values = [each.maker.assignments.get(path, own).value for each in envs]
                    moving[path] = _between(assignment, values, ends)
        return replace(first, maker=replace(first.maker, assignments=moving))


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """At every depth, as Hydra merges."""
    nested = [
        key for key, x in changes.items() if isinstance(x, dict) and isinstance(base.get(key), dict)
    ]
    return base | changes | {key: _merged(base[key], changes[key]) for key in nested}


def _between(assignment: Assignment, values: list[Any], steps: list[int]) -> Assignment:
    if all(value == values[0] for value in values):
        return assignment
    if not all(map(is_number, values)):
        raise ConfigError(f"With tasks.drift=true, {assignment.key} must be a number in each task.")
    return replace(assignment, value=Schedule(tuple(zip(steps, values, strict=True))))
