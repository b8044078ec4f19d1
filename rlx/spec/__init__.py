"""Specs say what values may look like: kind, shape, dtype, device and range."""

from rlx.spec.base import Spec
from rlx.spec.composite import Composite
from rlx.spec.env_spec import EnvSpec
from rlx.spec.leaves import Binary, Bounded, Categorical, Unbounded
from rlx.spec.spaces import from_space, to_space
from rlx.spec.text import Text

__all__ = [
    "Binary",
    "Bounded",
    "Categorical",
    "Composite",
    "EnvSpec",
    "Spec",
    "Text",
    "Unbounded",
    "from_space",
    "to_space",
]
