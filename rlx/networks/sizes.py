"""Refusing a network that is too large, before its weights are allocated."""

from rlx.errors import ConfigError
from rlx.util.memory import require_memory

MOST_WEIGHTS = 500_000_000


def require_room_for(weights: int, part: str, mend: str) -> None:
    if weights > MOST_WEIGHTS:
        raise ConfigError(
            f"{part} would have {weights:,} weights, where the limit is {MOST_WEIGHTS:,}. {mend}"
        )
    require_memory(4 * weights, part, mend)
