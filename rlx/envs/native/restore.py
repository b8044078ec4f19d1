"""Giving a batched env its saved state, perhaps on another device than it was saved from."""

import copy
from collections.abc import Mapping
from typing import Any

from rlx.util.arrays import is_tensor
from rlx.util.progress import log


def restore(env: Any, saved: Any) -> str | None:
    """Loads `saved` into an env that was just reset. Gives the reason if it does not fit.

    A generator's state, for one, has another size on a GPU than on the CPU.
    """
    own = env.state_dict()
    own = _placed(own, own)  # a copy, since loading may write into the env's arrays
    try:
        env.load_state_dict(_placed(saved, own))
    except Exception as error:
        # This undoes a load that got halfway. If it fails too, the env itself is at fault.
        env.load_state_dict(own)
        log.info("The env's state could not be loaded:", exc_info=error)
        return f"{type(env).__name__} cannot load its saved state here (see run.log)"
    return None


def _placed(value: Any, like: Any) -> Any:
    """A copy with each tensor on the device of its like. A checkpoint has all on the CPU."""
    if is_tensor(value):
        return value.detach().to((like if is_tensor(like) else value).device, copy=True)
    if isinstance(value, dict):
        known = like if isinstance(like, Mapping) else {}
        return {key: _placed(part, known.get(key)) for key, part in value.items()}
    if type(value) in (list, tuple):
        known = dict(enumerate(like)) if isinstance(like, list | tuple) else {}
        return type(value)(_placed(part, known.get(n)) for n, part in enumerate(value))
    return copy.deepcopy(value)
