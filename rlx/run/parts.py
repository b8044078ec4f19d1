"""A config, instantiated: the components and root settings that a run is put together from."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import Annotated, Literal

from annotated_types import Interval, MaxLen

from rlx.addons import Addon
from rlx.algorithms import Algorithm
from rlx.buffers.options import Rollout
from rlx.continual import Method
from rlx.datasets.options import DatasetOption
from rlx.device import Device
from rlx.envs.games.opponents import Opponents
from rlx.envs.games.teams import AgentSettings
from rlx.envs.options import EnvOption
from rlx.envs.tasks.options import Tasks
from rlx.envs.tasks.variants import Variant
from rlx.envs.wrappers import Wrappers
from rlx.errors import ConfigError
from rlx.evaluation.episodes import EvalSettings
from rlx.learner.optimizers import Optimizer
from rlx.learner.schedules import Scheduled
from rlx.loggers.logger import Logger
from rlx.networks import Augment, Network
from rlx.normalization import Normalizer
from rlx.ranges import Count, Positive
from rlx.ranks.place import Place
from rlx.reproducibility.streams import derive_seed
from rlx.run.stopping import StopSettings
from rlx.samplers import Sampler
from rlx.spec import EnvSpec
from rlx.store.checkpoints import Which
from rlx.util.deferred import Deferred
from rlx.util.metric_names import SCORE, direction_of
from rlx.util.schedule import Schedule


@dataclass(frozen=True)
class CheckpointSettings:
    every: Count | None
    minutes: Positive | None
    keep: Count
    best_by: str | None
    best_is: Literal["highest", "lowest"] | None

    def require_direction(self) -> None:
        if self.best_by is not None and not (self.best_is or direction_of(self.best_by)):
            raise ConfigError(
                f"rlx cannot tell which value of checkpoint.best_by={self.best_by} is the best. "
                "Add checkpoint.best_is=highest or checkpoint.best_is=lowest."
                + f" Did you mean {SCORE}?"
                * bool(get_close_matches(self.best_by, [SCORE], 1, 0.9))
            )


@dataclass(frozen=True)
class PolicyParts:
    """What it takes to rebuild a policy."""

    algo: Deferred[Algorithm]
    network: Network
    normalization: Deferred[Normalizer]
    wrapper: Wrappers


@dataclass(frozen=True)
class Parts(PolicyParts):
    env: EnvOption
    spec: Callable[[EnvSpec], EnvSpec]
    dataset: DatasetOption
    buffer: Rollout
    batch: Sampler
    augment: Augment
    optimizer: Optimizer
    tasks: Tasks
    continual: Deferred[Method]
    opponents: Opponents
    addons: dict[str, Deferred[Addon]]
    device: Device
    logger: Logger
    agents: AgentSettings
    eval: EvalSettings
    checkpoint: CheckpointSettings
    stop: StopSettings
    seed: Annotated[int, Interval(ge=0, lt=2**63)]
    steps: Count
    debug: bool
    init_from: str | None
    init_checkpoint: Which
    init_parts: Literal["policy", "all"]
    init_warmup: Literal["policy", "random"]
    teacher: str | None
    imports: list[str]
    label: Annotated[str, MaxLen(200)] | int | None
    jobs_per_gpu: Count | None
    variants: dict[str, Variant]
    secrets: dict[str, str]
    # What `steps` counts, where `env.num_envs` has become the rows of one algorithm.
    run_envs: int | None = field(default=None, kw_only=True)
    # With several processes, `env.num_envs` and `batch.size` are the share of this one.
    place: Place = field(default=Place(0, 1, 0, 1), kw_only=True)

    @classmethod
    def config_keys(cls) -> list[str]:
        return [each.name for each in fields(cls) if not each.kw_only]

    @property
    def learns_from(self) -> str:
        goes_online = self.algo.kind.goes_online and self.batch.offline_share is not None
        return "replay" if goes_online else self.algo.kind.learns_from

    @property
    def own_seed(self) -> int:
        """For the envs and streams of this process. Weights and data come from `seed`."""
        return derive_seed(self.seed, f"rank {self.place.rank}") if self.place.rank else self.seed

    @property
    def rollout_share(self) -> int:
        """The run's steps for each one that the cadence of this process counts."""
        return self.place.size if self.learns_from == "rollouts" else 1

    @property
    def augments(self) -> bool:
        return type(self.augment) is not Augment

    @property
    def has_demonstrations(self) -> bool:
        return any(addon.kind.needs_dataset for addon in self.addons.values())

    @property
    def gamma(self) -> float | Schedule | None:
        own = self.algo.keys.get("gamma")
        return own.schedule if isinstance(own, Scheduled) else own
