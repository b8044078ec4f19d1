"""Finding a registered env, and making it with errors that name the mend."""

import copy
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import ale_py
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rlx.envs.arguments import as_wanted
from rlx.envs.atari import Console, ConsoleProtocol
from rlx.envs.function import NAMESPACE
from rlx.envs.pixels import ActionRepeat, Pixels
from rlx.envs.tasks.assignments import Assignment
from rlx.envs.tasks.set_attributes import SetAttributes
from rlx.errors import ConfigError, install_hint, nearest
from rlx.reproducibility.generators import seeded_construction
from rlx.reproducibility.imports import import_own

EXTRAS = {"envs.mujoco": "mujoco", "envs.speed_cost": "mujoco", "envs.box2d": "box2d"}

# Importing ale_py has registered its games. This spares the user its banner.
ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
gym.register("rlx/PointMass-v0", vector_entry_point="rlx.envs.native.point_mass:PointMass")
gym.register("rlx/CartPole-v0", vector_entry_point="rlx.envs.native.cart_pole:CartPole")
gym.register("rlx/CartPoleNoVel-v0", "rlx.envs.hidden_velocity:cartpole", max_episode_steps=500)
gym.register("rlx/HalfCheetahCost-v0", "rlx.envs.speed_cost:half_cheetah", max_episode_steps=200)
gym.register("rlx/Obstacle-v0", "rlx.envs.obstacle:Obstacle", max_episode_steps=100)
gym.register("rlx/PendulumNoVel-v0", "rlx.envs.hidden_velocity:pendulum", max_episode_steps=200)


def registered(env_id: str) -> EnvSpec:
    """The registration of `Name-v0`, or of `module:Name-v0` after importing the module."""
    module, _, name = env_id.rpartition(":")
    if module and not all(part.isidentifier() for part in module.split(".")):
        raise ConfigError(f"env.id={env_id} must name a module, not a file, as in my_envs:{name}.")
    if module:
        try:
            import_own(module)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise  # the module is there, and one of its own imports is not
            hint = " Leave out the .py." if module.endswith(".py") else ""
            raise ConfigError(
                f"env.id={env_id} names the module {module}, which is absent.{hint}"
            ) from None
    if name.startswith("MinAtar/") and "MinAtar/Breakout-v1" not in gym.registry:
        if find_spec("minatar") is None:
            raise ConfigError(f"env.id={env_id} needs MinAtar. {install_hint('minatar')}")
        import_module("minatar.gym").register_envs()  # importing it registers nothing
    if name.startswith("gym_pusht/"):
        if find_spec("gym_pusht") is None:
            raise ConfigError(f"env.id={env_id} needs gym-pusht. {install_hint('pusht')}")
        import_module("gym_pusht")
    if versions := [s for s in gym.registry.values() if s.id == f"{name}-v{s.version}"]:
        return max(versions, key=lambda registration: registration.version or 0)
    if name.startswith(NAMESPACE) and name not in gym.registry:
        raise ConfigError(
            f"The env {name} came from a Python function, which this process does not have. If the "
            "run is a stranger's, pass --trust. To score it in another env, add env.id=..."
        )
    if name not in gym.registry:
        hint = other_versions(name) or nearest(name, gym.registry)
        raise ConfigError(
            f"env.id={env_id} is not a registered env. {hint} "
            "For one of your own, write env.id=module:Name-v0. "
            "For several agents, add env=pettingzoo."
        )
    return gym.registry[name]


def loaded(creator: Any) -> Any:
    if not isinstance(creator, str):
        return creator
    import_own(creator.partition(":")[0])
    return load_env_creator(creator)


def is_atari(registration: EnvSpec) -> bool:
    return str(registration.entry_point).startswith("ale_py.")


def other_versions(name: str) -> str:
    """A sentence that names the registered versions of the same env, if there are any."""
    stem = name.rpartition("-v")[0]
    if versions := [s.id for s in gym.registry.values() if s.id == f"{stem}-v{s.version}"]:
        return f"It is registered as {' and '.join(versions)}."
    return ""


@dataclass(frozen=True)
class EnvMaker:
    """Makes one env as it is before `wrapper`. It can be sent to a worker.

    `layout_seed` decides what the env draws while it is being made.
    """

    registration: EnvSpec
    kwargs: dict[str, Any]
    console: Console = Console()  # noqa: RUF009 (it is frozen)
    layout_seed: int | None = None
    assignments: dict[str, Assignment] = field(default_factory=dict)
    action_repeat: int = 1
    pixels: int | None = None  # the side of the rendered frame, if that is the observation
    keep_state: bool = False

    @property
    def frames_a_step(self) -> int:
        return self.pooled_frames * self.action_repeat

    @property
    def pooled_frames(self) -> int:
        return self.console.pooled_frames if is_atari(self.registration) else 1

    def __call__(self, render_mode: str | None = None) -> gym.Env[Any, Any]:
        if self.pixels and render_mode not in (None, "rgb_array"):
            raise ConfigError(
                f"With env.pixels the env renders for the policy, so not as {render_mode}."
            )
        render_mode = "rgb_array" if self.pixels else render_mode
        kwargs = copy.deepcopy(self.kwargs) | ({"render_mode": render_mode} if render_mode else {})
        try:
            env = self._made(kwargs)
        except gym.error.DependencyNotInstalled as error:
            entry_point = str(self.registration.entry_point)
            extra = next((name for part, name in EXTRAS.items() if part in entry_point), None)
            mend = install_hint(extra) if extra else str(error)
            raise ConfigError(f"{self.registration.id} needs a missing package. {mend}") from None
        except Exception as error:
            about_a_key = any(f"keyword argument '{key}'" in str(error) for key in kwargs)
            if not about_a_key and not self.is_shipped:
                raise  # the user's own code, whose traceback they will want
            reason = f"{type(error).__name__}: {str(error).partition(' was raised from')[0]}"
            if render_mode and "render_mode" in reason:
                key = "env.pixels" if self.pixels else "eval.video"
                raise ConfigError(
                    f"{self.registration.id} cannot render, as {key} needs: {reason}"
                ) from None
            given = f" with env.kwargs={self.kwargs}" if self.kwargs else ""
            raise ConfigError(f"{self.registration.id} cannot be made{given} ({reason})") from None
        if is_atari(self.registration) and self.console != Console():
            env = ConsoleProtocol(env, self.console)
        if self.action_repeat > 1:
            env = ActionRepeat(env, self.action_repeat)
        try:
            env = SetAttributes(env, self.assignments.values()) if self.assignments else env
        except BaseException:
            env.close()  # a simulator may allow one open instance
            raise
        return Pixels(env, self.pixels, self.keep_state) if self.pixels else env

    def _made(self, kwargs: dict[str, Any]) -> gym.Env[Any, Any]:
        creator = loaded(self.registration.entry_point)
        # rlx checks every step itself, where Gymnasium's checker looks at the first.
        kwargs = {"disable_env_checker": True, **as_wanted(gym.make, as_wanted(creator, kwargs))}
        limit = kwargs.get("max_episode_steps")
        if isinstance(limit, int) and limit > 0:  # Gymnasium counts beneath the frame skip
            kwargs["max_episode_steps"] = limit * self.frames_a_step
        with seeded_construction(self.layout_seed):
            return gym.make(self.registration, **kwargs)

    @property
    def is_shipped(self) -> bool:
        entry_point = self.registration.entry_point or self.registration.vector_entry_point
        module = entry_point if isinstance(entry_point, str) else str(entry_point.__module__)
        return module.startswith(("gymnasium.", "ale_py."))


def same_buttons(one: EnvMaker, other: EnvMaker) -> bool:
    """Two Atari games may have equally many actions, which mean different things."""
    if one.registration.id == other.registration.id or not all(
        is_atari(maker.registration) for maker in (one, other)
    ):
        return True
    meanings = []
    for maker in (one, other):
        full = maker.kwargs.get("full_action_space", False)
        with gym.make(maker.registration, full_action_space=full) as game:
            meanings.append(game.get_wrapper_attr("get_action_meanings")())
    return bool(meanings[0] == meanings[1])
