"""EnvPool's envs as Gymnasium vector envs, under the ids `envpool:NAME`."""

from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from rlx.errors import ConfigError, install_hint, nearest
from rlx.util.processes import usable_cores

PREFIX = "envpool:"


def registration_of(env_id: str) -> EnvSpec:
    if find_spec("envpool") is None:
        raise ConfigError(f"env.id={env_id} needs EnvPool. {install_hint('envpool')}")
    import envpool

    if (name := env_id.removeprefix(PREFIX)) not in (names := envpool.list_all_envs()):
        raise ConfigError(f"EnvPool has no env {name}. {nearest(name, names)}")
    return EnvSpec(name, vector_entry_point=partial(EnvPool, name))


class EnvPool(VectorEnv[Any, Any, Any]):
    """A pool takes its seed when it is made, and can reset single envs on request."""

    metadata = {"autoreset_mode": AutoresetMode.DISABLED}  # noqa: RUF012

    def __init__(self, name: str, num_envs: int, **kwargs: Any) -> None:
        import envpool

        if reserved := kwargs.keys() & {"seed", "batch_size"}:
            raise ConfigError(f"rlx sets EnvPool's {reserved.pop()}. Remove it from env.kwargs.")
        kwargs = {"num_threads": min(usable_cores(), num_envs), **kwargs}
        self._make = partial(envpool.make_gymnasium, name, num_envs=num_envs, **kwargs)
        try:
            spec = envpool.make_spec(name, **kwargs)
        except (TypeError, ValueError, AssertionError) as error:
            raise ConfigError(f"EnvPool's {name} does not take these env.kwargs: {error}") from None
        self.num_envs = num_envs
        self._pool: Any = None
        self.single_observation_space = spec.gymnasium_observation_space
        self.single_action_space = spec.gymnasium_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options and "reset_mask" in options:
            rows = np.flatnonzero(options["reset_mask"]).astype(np.int32)
            fresh, info = self._pool.reset(rows)
            return _with_rows(self._latest, info["env_id"], fresh), {}
        if seed is not None or self._pool is None:
            self.close_extras()
            self._pool = self._make(seed=(seed or 0) % (2**31 - self.num_envs))
        observation, info = self._pool.reset()
        return observation, info

    def step(self, actions: Any) -> Any:
        result = self._latest, *_ = self._pool.step(actions)
        return result

    def close_extras(self, **_: Any) -> None:
        if self._pool is not None:
            self._pool.close()


def _with_rows(batch: Any, rows: Any, fresh: Any) -> Any:
    if isinstance(batch, dict):
        return {key: _with_rows(part, rows, fresh[key]) for key, part in batch.items()}
    batch = batch.copy()
    batch[rows] = fresh
    return batch
