"""What a run learns from and is scored in: env, dataset, and the one spec that they share."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode

from rlx.datasets.playback import wrapped_spec
from rlx.datasets.selection import Collection
from rlx.envs import gym_values
from rlx.envs.factory import EnvFactory
from rlx.envs.info import KeptInfo
from rlx.envs.key_order import Order, order_of
from rlx.envs.layout import with_one_layout
from rlx.envs.maker import EnvMaker, same_buttons
from rlx.envs.native.autoreset import require_declared_mode
from rlx.envs.native.maker import NativeMaker
from rlx.envs.native.single import SingleEnv
from rlx.envs.options import EnvOption
from rlx.envs.tasks.options import Tasks
from rlx.envs.tasks.variants import Stage, Variants, variant_named
from rlx.envs.time_limits import overruled_limits
from rlx.envs.wrappers import Wrappers
from rlx.errors import ConfigError, DataError, UserError
from rlx.networks import Teacher
from rlx.networks.encoders import FrameFeatures
from rlx.reproducibility.streams import seeded_globals
from rlx.run.parts import Parts
from rlx.spec import EnvSpec, Spec, Text, tree
from rlx.spec.env_spec import narrowed, stacked
from rlx.spec.options import require_match
from rlx.spec.spaces import spec_of_env
from rlx.spec.text import Unsupported
from rlx.util.progress import log, notice


@dataclass(frozen=True)
class Task:
    spec: EnvSpec  # one frame, without excluded leaves, in the source's own dtypes
    make_env: EnvFactory | None  # with tasks, the first one's
    env: EnvOption  # this, `wrappers` and `tasks` have no `auto` left
    wrappers: Wrappers
    tasks: Tasks
    dataset: Collection | None
    in_torch: bool = False  # a native env whose tensors can stay on their device
    stages: list[Stage] = field(default_factory=list)  # of training
    variants: dict[str, EnvFactory] = field(default_factory=dict)  # the tasks and `eval.variants`
    info: KeptInfo = field(default_factory=KeptInfo)
    features: FrameFeatures | None = None  # which buffers hold in place of frames
    teacher: Teacher | None = None

    @property
    def inner_spec(self) -> EnvSpec:
        """The spec as a policy has it."""
        return EnvSpec(narrowed(self.spec.observation), narrowed(self.spec.action))

    @property
    def stacked_observation(self) -> Spec:
        return stacked(self.inner_spec.observation, self.wrappers.stack)

    @property
    def stored_spec(self) -> EnvSpec:
        spec = self.inner_spec
        return spec if self.features is None else EnvSpec(self.features.spec, spec.action)

    def evaluation_env(self, render: bool = False) -> gym.Env[Any, Any]:
        assert self.make_env is not None
        return self.make_env.for_evaluation(render)


def open_task(
    parts: Parts, start: dict[str, Any] | None = None, teacher: Teacher | None = None
) -> Task:
    """`start` is what `init_from` gave."""
    if teacher is not None:
        option = partial(teacher.keeping_its_leaves, parts.spec)
        layout = {"layout_seed": teacher.saved["layout_seed"]}
        task = open_task(replace(parts, spec=option), (start or {}) | layout)
        return replace(task, teacher=teacher.placed_in(task.spec))
    dataset, start, is_optional = parts.dataset.open(), start or {}, parts.env.is_optional
    recordings = dataset.recorded_envs() if dataset else []
    seeds = (source.get("layout_seed") for source in (start, *recordings[:1]))
    env = parts.env.settled(next((s for s in seeds if isinstance(s, int)), None), recordings)
    if is_optional and (reason := _why_unusable(env, parts.seed, parts.wrapper.mask is None)):
        env = env.without(reason)
    maker, stored = env.maker(parts.seed), None
    wrappers = parts.wrapper.in_order(start.get("key_order") or _key_order(parts, dataset, maker))
    if dataset is not None:
        found = wrapped_spec(dataset.first, wrappers.wrap)
        stored = seen_spec(parts, found, f"The dataset {dataset.name}")

    tasks = parts.tasks.settled(parts.steps, env.num_envs * parts.place.size)
    variants = Variants(env, wrappers, parts.variants, tasks, parts.seed)
    variants.require(parts.eval.variants, "eval.variants")
    first, env = next(iter(tasks.order), None), variants.env
    spec, make_env = stored, None
    try:
        if first is not None:
            make_env = variants.factory(first)
            with variant_named(first):
                spec = _live_spec(parts, make_env, stored)
        elif maker is not None:
            make_env = env.factory(maker, wrappers)
            spec, make_env = _live_spec(parts, make_env, stored), with_one_layout(make_env)
    except UserError as error:
        if first is not None or not is_optional:
            raise
        env, spec, make_env = env.without(str(error)), stored, None
    assert spec is not None
    if make_env is None:
        if parts.eval.variants:
            raise ConfigError("eval.variants needs an env to vary. Use env=gym env.id=...")
        return Task(spec, None, env, wrappers, tasks, dataset)
    in_torch = first is None and _is_in_torch(make_env)
    with seeded_globals(parts.seed, "variants"):  # so that scoring one more changes no training
        named = {
            name: variants.factory(name) for name in (*parts.tasks.order, *parts.eval.variants)
        }
        for name, other in named.items():
            if name != first:
                _require_same_spaces(parts, name, other, make_env, spec)
    stages = [Stage(0, [make_env])] if first is None else variants.stages()
    return Task(spec, make_env, env, wrappers, tasks, dataset, in_torch, stages, named)


def _require_same_spaces(
    parts: Parts, name: str, other: EnvFactory, own: EnvFactory, spec: EnvSpec
) -> None:
    role = "task" if name in parts.tasks.order else "variant"
    source = f"the task {parts.tasks.order[0]}" if parts.tasks.order else "the run's env"
    with variant_named(name):
        found = _live_spec(parts, other, None)
    if not same_buttons(own.maker, other.maker):
        raise ConfigError(
            f"The {role} {name} is a game with other actions than {source}. "
            "Use env.kwargs.full_action_space=true."
        )
    try:
        require_match(found, spec, source, observation_bounds=False)
    except DataError as error:
        raise ConfigError(
            f"The {role} {name} has other spaces: {error}. Make them alike with "
            f"variants.{name}.wrappers."
        ) from None


def _is_in_torch(make_env: EnvFactory) -> bool:
    if not isinstance(make_env.maker, NativeMaker):
        return False
    with SingleEnv(make_env.maker.batched(1)) as env:
        env.reset(seed=0)
    return env.example_tensor is not None and env.mode != AutoresetMode.NEXT_STEP


def _key_order(parts: Parts, dataset: Collection | None, maker: EnvMaker | None) -> Order | None:
    """Wrappers must get a dataset's keys in the order that the env has, if there is one."""
    if dataset is None or not parts.wrapper.steps or len(dataset.first.key_order) < 2:
        return None
    if maker is None:
        return dataset.first.key_order
    with maker() as bare:
        space = bare.observation_space
    return order_of(space)


def _why_unusable(env: EnvOption, seed: int, any_action_is_legal: bool) -> str | None:
    """A dataset may outlive its env. Training needs only the data."""
    try:
        if (maker := env.maker(seed)) is not None:
            with maker() as bare:
                gym_values.reset(bare, seed % 2**31)
                if any_action_is_legal:
                    gym_values.step(bare, gym_values.sampled_space(bare.action_space, 0).sample())
    except UserError as error:
        return str(error)
    except Exception as error:
        log.info("The dataset's env failed:", exc_info=True)
        reason = f"{type(error).__name__}: {str(error).partition(' was raised from')[0]}"
        return f"The dataset's env fails ({reason})"
    return None


def _live_spec(parts: Parts, make_env: EnvFactory, stored: EnvSpec | None) -> EnvSpec:
    with make_env() as env:
        found = spec_of_env(env)
    if isinstance(make_env.maker, NativeMaker) and make_env.wrappers.mask is None:
        require_declared_mode(make_env.maker)
    if names := ", ".join(sorted(make_env.wrappers.training_only)):
        with make_env.as_scored()() as env:
            scored = spec_of_env(env)
        try:
            require_match(scored, found, "training", observation_bounds=False)
        except DataError as error:
            raise ConfigError(
                f"Evaluation needs the wrapper {names}, which is _training_only_: {error}"
            ) from None
    name = f"The env {make_env.maker.registration.id}"
    live = seen_spec(parts, found, name)
    if stored is not None:
        try:
            require_match(live, stored, "the dataset", observation_bounds=False)
        except DataError as error:
            hint = "A dataset from `rlx import` has an env's spaces only with --env."
            raise DataError(f"{name} does not fit: {str(error).rstrip('.')}. {hint}") from None
    for warning in overruled_limits(make_env.maker, make_env.wrappers, parts.eval.max_steps):
        notice(warning)
    return live


def seen_spec(parts: Parts, found: EnvSpec, source: str) -> EnvSpec:
    """The spec as the `spec` group passes it on to the policy."""
    try:
        spec = parts.spec(found)
    except DataError as error:
        raise DataError(f"{source} does not fit: {error}") from None
    mask, had = parts.wrapper.mask, dict(found.observation.leaves())
    if mask and mask.path in had and mask.path not in dict(spec.for_policy.leaves()):
        key = "spec.privileged" if mask.path in spec.privileged else "spec.exclude"
        raise ConfigError(f"{key} hides {'.'.join(mask.path)}, which holds the action mask.")
    for path, leaf in spec.observation.leaves():
        if isinstance(leaf, Text):
            hide = f"Hide it with spec.exclude=[{'.'.join(path)}]"
            what = "text, which no network reads"
            if isinstance(leaf, Unsupported):
                what = f"a {leaf.space}, but {leaf.space} spaces are not supported"
            name = tree.leaf_name("observation", path)
            raise ConfigError(f"{name} is {what}. {hide if path else 'Encode it in a wrapper'}.")
    return spec
