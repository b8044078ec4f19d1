"""The one way in which training, evaluation and every command make an env."""

from dataclasses import dataclass

from rlx.envs.maker import EnvMaker
from rlx.envs.own_randomness import with_own_randomness
from rlx.envs.time_limits import with_limit_watched
from rlx.envs.wrappers import Env, Wrappers


@dataclass(frozen=True)
class EnvFactory:
    """It pickles without torch, for a worker."""

    maker: EnvMaker
    wrappers: Wrappers

    def __call__(self) -> Env:
        """For training, where the buffer stacks the frames."""
        return self.wrapped(self.maker())

    def for_evaluation(self, render_mode: str | None = None) -> Env:
        return self.wrappers.stacked(self.wrapped(self.maker(render_mode)))

    def wrapped(self, bare: Env) -> Env:
        try:
            env = self.wrappers.wrap(bare)
        except BaseException:
            bare.close()  # a simulator may allow one open instance
            raise
        return with_limit_watched(with_own_randomness(env), self.maker, self.wrappers)
