"""A search space in Hydra's sweep syntax, as Optuna's distributions."""

from collections.abc import Iterator
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from optuna import distributions

from rlx.config.limits import check_grid
from rlx.errors import ConfigError

Space = dict[str, distributions.BaseDistribution]


def space_of(overrides: list[Override]) -> Space:
    """The keys are as an override has them. A later one wins over an earlier."""
    space: Space = {}
    for override in overrides:
        key = override.get_key_element().removeprefix("++")
        if not override.is_sweep_override():
            space.pop(key, None)
        elif key == "seed":
            raise ConfigError("seed is not to be tuned. Use hydra.sweeper.seeds=N for N a trial.")
        else:
            try:
                space[key] = _distribution(override)
            except ValueError as error:
                line = str(override.input_line).lstrip("+")
                raise ConfigError(f"{line} cannot be searched: {error}") from None
    if not space:
        raise ConfigError(
            "hydra/sweeper=optuna has nothing to tune. Add a key with a range, such as "
            "'algo.lr=tag(log,interval(1e-5,1e-2))', or list some in hydra.sweeper.params."
        )
    return space


def corners(space: Space) -> Iterator[dict[str, Any]]:
    """The first value of every key, and then each other choice and upper end in turn."""
    values = {key: _ends(distribution) for key, distribution in space.items()}
    yield (first := {key: ends[0] for key, ends in values.items()})
    yield from (first | {key: value} for key, ends in values.items() for value in ends[1:])


def _ends(distribution: Any) -> list[Any]:
    if isinstance(distribution, distributions.CategoricalDistribution):
        return list(distribution.choices)
    return [distribution.low, distribution.high]


def _distribution(override: Override) -> distributions.BaseDistribution:
    sweep = override.value()
    log = "log" in getattr(sweep, "tags", ())
    if isinstance(sweep, IntervalSweep):
        assert sweep.start is not None
        assert sweep.end is not None
        if isinstance(sweep.start, int) and isinstance(sweep.end, int):
            return distributions.IntDistribution(sweep.start, sweep.end, log)
        return distributions.FloatDistribution(sweep.start, sweep.end, log)
    if isinstance(sweep, RangeSweep) and isinstance(whole := sweep.range(), range) and whole:
        low, high = sorted((whole[0], whole[-1]))
        return distributions.IntDistribution(low, high, log, abs(whole.step))
    check_grid([override])
    return distributions.CategoricalDistribution(list(override.sweep_string_iterator()))
