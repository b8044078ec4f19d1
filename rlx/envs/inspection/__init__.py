"""Looking into a user's env, for what its seed and actions do not decide. Import only from here."""

from rlx.envs.inspection.attributes import (
    checksum_of,
    checksums,
    differing_attributes,
    held_by,
    is_foreign,
)
from rlx.envs.inspection.named_values import shared_by_instances
from rlx.envs.inspection.own_randomness import OwnRandomness, with_own_randomness

__all__ = [
    "OwnRandomness",
    "checksum_of",
    "checksums",
    "differing_attributes",
    "held_by",
    "is_foreign",
    "shared_by_instances",
    "with_own_randomness",
]
