"""Specs as plain values: the form that YAML declares and checkpoints store."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from rlx.errors import ConfigError, nearest
from rlx.spec.base import Spec
from rlx.spec.composite import Composite, TupleComposite
from rlx.spec.leaves import Binary, Bounded, Categorical, TensorSpec, Unbounded
from rlx.spec.text import Text
from rlx.spec.tree import Array

LEAF_TYPES: dict[str, tuple[type[Spec], tuple[str, ...]]] = {
    "bounded": (Bounded, ("low", "high", "shape", "dtype")),
    "unbounded": (Unbounded, ("shape", "dtype")),
    "categorical": (Categorical, ("n", "start", "shape", "dtype")),
    "binary": (Binary, ("shape", "dtype")),
    "text": (Text, ("max_length", "min_length", "charset")),
}
NESTED_TYPES = ("composite", "tuple")
DTYPES = ["bool", *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64))]
DTYPES += ["float16", "float32", "float64"]


def to_plain(spec: Spec) -> dict[str, Any]:
    if isinstance(spec, TupleComposite):
        return {"type": "tuple", "specs": [to_plain(part) for part in spec.values()]}
    if isinstance(spec, Composite):
        return {"type": "composite", "specs": {name: to_plain(spec[name]) for name in spec}}
    plain: dict[str, Any] = {"type": type(spec).__name__.lower()}
    if isinstance(spec, Text):
        return plain | {key: getattr(spec, key) for key in LEAF_TYPES["text"][1]}
    assert isinstance(spec, TensorSpec)
    if isinstance(spec, Bounded):
        plain |= {"low": _compact(spec.lowest), "high": _compact(spec.highest)}
    if isinstance(spec, Categorical):
        plain |= {"n": _compact(spec.counts), "start": _compact(spec.lowest)}
    return plain | {"shape": list(spec.shape), "dtype": spec.numpy_dtype.name}


def from_plain(plain: Any, key: str) -> Spec:
    """The spec that `plain` describes. Errors name it as the config key `key`."""
    types = [*LEAF_TYPES, *NESTED_TYPES]
    if not isinstance(plain, Mapping) or "type" not in plain:
        raise ConfigError(f"{key} must be a mapping with a type: {', '.join(types)}.")
    arguments = dict(plain)
    name = str(arguments.pop("type"))
    if name not in types:
        raise ConfigError(f"{key}.type={name} is unknown. {nearest(name, types)}")
    known = ("specs",) if name in NESTED_TYPES else LEAF_TYPES[name][1]
    for argument in arguments.keys() - known:
        raise ConfigError(f"{key}.{argument} is unknown. {nearest(str(argument), known)}")
    if name in NESTED_TYPES:
        return _nested(name, arguments.get("specs"), f"{key}.specs")

    if "dtype" in arguments:
        if (dtype := str(arguments["dtype"])) not in DTYPES:
            raise ConfigError(f"{key}.dtype={dtype} is unknown. {nearest(dtype, DTYPES)}")
        arguments["dtype"] = getattr(torch, dtype)
    try:
        for bound in arguments.keys() & {"low", "high"}:
            if np.asarray(arguments[bound]).dtype.kind == "U":  # YAML reads `inf` as text
                arguments[bound] = np.asarray(arguments[bound], dtype=float)
        return LEAF_TYPES[name][0](**arguments)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{key} is not a valid {name} spec: {error}") from error


def _nested(name: str, parts: Any, key: str) -> Spec:
    if name == "tuple" and isinstance(parts, list):
        return TupleComposite({str(i): from_plain(p, f"{key}.{i}") for i, p in enumerate(parts)})
    if name == "composite" and isinstance(parts, Mapping):
        return Composite({str(k): from_plain(p, f"{key}.{k}") for k, p in parts.items()})
    raise ConfigError(f"{key} must be a {'list' if name == 'tuple' else 'mapping'} of specs.")


def _compact(array: Array) -> Any:
    alike = array.size and (array == array.flat[0]).all()
    return array.flat[0].item() if alike else array.tolist()
