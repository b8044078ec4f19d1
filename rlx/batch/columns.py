"""Steps as flat columns: the form that buffers hold and the dataset cache stores."""

from typing import Any

import numpy as np

from rlx.spec import EnvSpec
from rlx.spec.env_spec import tensor_leaves
from rlx.spec.tree import Path

Layout = dict[Path, tuple[tuple[int, ...], np.dtype[Any]]]

ACTION, REWARD, TERMINATED, TRUNCATED = ("action",), ("reward",), ("terminated",), ("truncated",)
AGE = ("age",)  # steps since the episode began
FINAL = ("final",)  # at an episode's last step: the number of its final observation


def column_layout(spec: EnvSpec) -> Layout:
    """The shape and dtype of one row of each column."""
    layout: Layout = {
        (field, *path): (tuple(leaf.shape), leaf.numpy_dtype)
        for field in ("observation", "action")
        for path, leaf in tensor_leaves(getattr(spec, field)).items()
    }
    scalars = {REWARD: "float32", TERMINATED: "bool", TRUNCATED: "bool", AGE: "int32"}
    return layout | {
        key: ((), np.dtype(name)) for key, name in (scalars | {FINAL: "int64"}).items()
    }
