"""Giving each rank its share of the envs, batches, cores and GPUs, or refusing to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from rlx.algorithms import Algorithm
from rlx.device import cuda
from rlx.errors import ConfigError
from rlx.ranks.place import Place
from rlx.reproducibility.streams import stream
from rlx.run.algorithm import learners_of
from rlx.run.parts import Parts
from rlx.samplers import Sampler
from rlx.util.processes import usable_cores, with_variables
from rlx.util.progress import muted


@contextmanager
def share_of(whole: Parts, place: Place, sampler: Callable[[int], Sampler]) -> Iterator[Parts]:
    """Within it, `auto` sees this rank's cores and GPU. `sampler` makes one of a given size."""
    if whole.env.has_agents:
        raise ConfigError("env=pettingzoo trains in one process. Use device.processes=1.")
    parts = replace(whole, place=place, batch=sampler(_part("batch.size", whole.batch.size, place)))
    if whole.learns_from != "dataset" and (envs := whole.env.num_envs):
        option: Any = whole.env
        share = replace(option, num_envs=_part("env.num_envs", envs, place))
        parts = replace(parts, env=share, run_envs=envs)
    if whole.device.name in ("auto", "cuda") and cuda().is_available():
        cuda().set_device(place.local_rank % cuda().device_count())
    # A launcher states each rank's cores itself.
    cores = usable_cores() if place.launched else max(usable_cores() // place.size, 1)
    with with_variables({"OMP_NUM_THREADS": str(cores)}), muted() if place.rank else nullcontext():
        yield parts


def _part(key: str, total: int, place: Place) -> int:
    if total % place.size:
        raise ConfigError(
            f"{key}={total} cannot be shared out equally among device.processes={place.size}. "
            f"Use {key}={-(-total // place.size) * place.size}."
        )
    return total // place.size


def keep_cadence(share: Algorithm, whole: Algorithm, parts: Parts, name: str) -> None:
    """Updates must fall due as they do for `whole`, which was built for all envs."""
    if not learners_of(share):
        raise ConfigError(
            f"algo={name} has no Learner, so its gradients cannot be averaged over processes. Use "
            "a Learner in place of torch's optimiser, or device.processes=1."
        )
    if parts.learns_from != "rollouts":
        share.cadence = whole.cadence
    elif share.cadence.every * parts.place.size != whole.cadence.every:
        raise ConfigError(
            f"The rollouts of algo={name} do not grow with setup.num_envs, so they cannot be "
            "shared out. Use Cadence(every=STEPS * setup.num_envs), or device.processes=1."
        )


def draw_apart(streams: dict[str, np.random.Generator], parts: Parts) -> None:
    """All ranks have built the same weights from them. From here on each draws its own."""
    for name, rng in streams.items() if parts.place.rank else ():
        rng.bit_generator.state = stream(parts.own_seed, name).bit_generator.state


def require_devices(parts: Parts) -> None:
    name, place = parts.device.name, parts.place
    if place.size == 1 or name == "cpu":
        return
    gpus = cuda().device_count() if name == "cuda" else 0
    if gpus < place.local_size and not (place.launched and gpus == 1):  # Slurm may bind one each
        has = f"this machine has {gpus} for {place.local_size}" if gpus else "MPS cannot be shared"
        raise ConfigError(
            f"With device.processes={place.size} each process needs a GPU, but {has}. Use fewer "
            "processes, or device=cpu."
        )
