"""What a run learns from and is scored in: env, dataset, and the one spec that they share."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym

from rlx.datasets.playback import wrapped_spec
from rlx.datasets.selection import Collection
from rlx.envs.maker import EnvMaker
from rlx.envs.options import FromDataset
from rlx.envs.wrappers import Wrappers
from rlx.errors import ConfigError, DataError, UserError
from rlx.run.parts import Parts
from rlx.spec import EnvSpec, Text, from_space, tree
from rlx.spec.env_spec import narrowed
from rlx.spec.options import require_match


@dataclass(frozen=True)
class Task:
    spec: EnvSpec  # one frame, without excluded leaves, in the source's own dtypes
    maker: EnvMaker | None
    wrappers: Wrappers
    dataset: Collection | None

    @property
    def inner_spec(self) -> EnvSpec:
        """The spec as buffers hold it."""
        return EnvSpec(narrowed(self.spec.observation), narrowed(self.spec.action))

    def training_env(self) -> "partial[gym.Env[Any, Any]]":
        """A maker of envs without frame stacking, which pickles without torch."""
        assert self.maker is not None
        return partial(self.wrappers.make, self.maker)

    def evaluation_env(self, render: bool = False) -> gym.Env[Any, Any]:
        assert self.maker is not None
        return self.wrappers.stacked(self.wrappers.wrap(self.maker(render)))


def open_task(parts: Parts) -> Task:
    dataset, env = parts.dataset.open(), parts.env
    if isinstance(env, FromDataset):
        if dataset is None:
            raise ConfigError("env=dataset needs a dataset. Use dataset=minari, or env=gym.")
        env.adopt(dataset.first.recorded_env())
    stored = None
    if dataset is not None:
        stored = _seen(
            parts, wrapped_spec(dataset.first, parts.wrapper.wrap), f"The dataset {dataset.name}"
        )

    try:
        maker = env.maker()
        live = None if maker is None else _live_spec(parts, maker, stored)
    except UserError as error:
        if not (isinstance(env, FromDataset) and env.optional):
            raise
        env.give_up(str(error))
        maker = live = None
    spec = live or stored
    assert spec is not None
    return Task(spec, maker, parts.wrapper, dataset)


def _live_spec(parts: Parts, maker: EnvMaker, stored: EnvSpec | None) -> EnvSpec:
    with parts.wrapper.make(maker) as env:
        found = EnvSpec(from_space(env.observation_space), from_space(env.action_space))
    name = f"The env {maker.registration.id}"
    live = _seen(parts, found, name)
    if stored is not None:
        try:
            require_match(live, stored, "the dataset", observation_bounds=False)
        except DataError as error:
            raise DataError(f"{name} does not fit: {error}") from None
    return live


def _seen(parts: Parts, found: EnvSpec, source: str) -> EnvSpec:
    """The spec as the `spec` group passes it on to the policy."""
    try:
        spec = parts.spec(found)
    except DataError as error:
        raise DataError(f"{source} does not fit: {error}") from None
    for path, leaf in spec.observation.leaves():
        if isinstance(leaf, Text):
            mend = (
                f"Hide it with spec.exclude=[{'.'.join(path)}]"
                if path
                else "Encode it in a wrapper"
            )
            name = tree.leaf_name("observation", path)
            raise ConfigError(f"{name} is text, which no network reads. {mend}.")
    return spec
