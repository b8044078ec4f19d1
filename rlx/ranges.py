"""Number types for components' signatures. A config is checked against them."""

from collections.abc import Sequence
from typing import Annotated

from annotated_types import Ge, Gt, Interval, Le, Lt, MaxLen

Count = Annotated[int, Ge(1)]
Natural = Annotated[int, Ge(0)]
Positive = Annotated[float, Gt(0), Lt(float("inf"))]
NonNegative = Annotated[float, Ge(0), Lt(float("inf"))]
Fraction = Annotated[float, Interval(ge=0, le=1)]
Repeats = Annotated[Count, Le(1_000_000)]
Width = Annotated[Count, Le(65_536)]
Widths = Annotated[Sequence[Width], MaxLen(1024)]  # of a network's layers
