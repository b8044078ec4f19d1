"""Values from YAML, which has no tuples or arrays, as a signature wants them."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import numpy as np


def as_wanted(function: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any]:
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # written in C
        return given
    return {key: _converted(value, parameters.get(key)) for key, value in given.items()}


def _converted(value: Any, parameter: inspect.Parameter | None) -> Any:
    if parameter is None:
        return value
    # As text, since an annotation may be a string whose names cannot be looked up.
    annotated = parameter.annotation is not parameter.empty
    wanted = parameter.annotation if annotated else type(parameter.default)
    types = set(re.findall(r"[a-z]+", str(wanted).lower()))
    if isinstance(value, list) and not types & {"list", "sequence", "iterable"}:
        if "tuple" in types:
            return tuple(tuple(item) if isinstance(item, list) else item for item in value)
        if "ndarray" in types:
            return np.array(value)
    whole = isinstance(value, float) and value.is_integer() and annotated
    return int(value) if whole and "int" in types and not types & {"float", "any"} else value
