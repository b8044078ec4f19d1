"""The one way in which training, evaluation and every command make an env."""

from dataclasses import dataclass, replace

from rlx.envs.atari import SnapshotReset
from rlx.envs.gym_values import layers
from rlx.envs.inspection import with_own_randomness
from rlx.envs.maker import EnvMaker
from rlx.envs.native.maker import NativeMaker
from rlx.envs.tasks.label import TaskLabel
from rlx.envs.time_limits import with_limit_watched
from rlx.envs.wrappers import Env, Wrappers
from rlx.reproducibility.generators import seeded_construction

STICKY = "repeat_action_probability"


@dataclass(frozen=True)
class EnvFactory:
    """It pickles without torch, for a worker."""

    maker: EnvMaker
    wrappers: Wrappers
    snapshot_reset: bool = False  # for Atari's training envs
    resets_once: bool = False  # for an env that draws its layout at its first reset
    label: tuple[int, int] | None = None  # the task's number, and how many there are

    def __call__(self) -> Env:
        """For training, where the buffer stacks the frames."""
        if not self.snapshot_reset:
            return self.wrapped(self.maker())
        stickiness = self.maker.kwargs[STICKY]
        game = replace(self.maker, kwargs=self.maker.kwargs | {STICKY: 0.0})()
        innermost = layers(game)[-2]
        innermost.env = SnapshotReset(innermost.env, stickiness)
        return self.wrapped(game)

    def for_evaluation(self, render: bool | str = False) -> Env:
        """`render` is a render mode, or True for "rgb_array"."""
        scored, mode = self.as_scored(), "rgb_array" if render is True else render or None
        return scored.wrappers.stacked(scored.wrapped(scored.maker(mode)))

    def as_scored(self) -> "EnvFactory":
        """Without the wrappers that are for training only."""
        maker, left_out = self.maker, self.wrappers.training_only
        if isinstance(maker, NativeMaker):
            kept = {name: wrap for name, wrap in maker.wrappers.items() if name not in left_out}
            maker = replace(maker, wrappers=kept)
        wrappers = self.wrappers.followed_by(dict.fromkeys(left_out))
        return replace(self, maker=maker, wrappers=wrappers)

    def wrapped(self, bare: Env) -> Env:
        try:
            env = self.wrappers.wrap(bare)
            if self.label is not None:
                env = TaskLabel(env, *self.label)
            if self.resets_once:
                with seeded_construction(seed := self.maker.layout_seed):
                    env.reset(seed=seed and seed % 2**31)
        except BaseException:
            bare.close()  # a simulator may allow one open instance
            raise
        return with_limit_watched(with_own_randomness(env), self.maker, self.wrappers)
