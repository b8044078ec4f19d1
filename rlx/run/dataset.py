"""A run's dataset: preprocessed, cached, and put into a buffer."""

import os
from dataclasses import asdict
from typing import Any

import cv2
import gymnasium as gym
import torch

from rlx.buffers.fixed import FixedBuffer
from rlx.datasets.cache import converted, with_features
from rlx.datasets.preprocessing import Preprocessing, records_lives
from rlx.datasets.selection import Collection, Selection
from rlx.envs.inspection import with_own_randomness
from rlx.errors import ConfigError
from rlx.reproducibility.sources import source_hash, user_sources
from rlx.run.parts import Parts
from rlx.run.task import Task
from rlx.spec.tree import Array
from rlx.util.config_keys import targets
from rlx.util.progress import notice
from rlx.util.secrets import PLACEHOLDER


def load_dataset(
    task: Task, parts: Parts, config: dict[str, Any], as_scored: bool = False
) -> tuple[FixedBuffer, Array]:
    """The steps, mapped from the cache, and each episode's return.

    `as_scored` leaves out all that is for training only, the choice of episodes too.
    """
    dataset, wrappers, left_out = task.dataset, task.wrappers, dict[str, Any]()
    assert dataset is not None
    if as_scored:
        shaping, left_out = (False, False), dict.fromkeys(sorted(wrappers.training_only))
        wrappers = wrappers.followed_by(left_out)
        dataset = Collection(dataset.datasets, Selection())
    else:
        shaping = parts.env.clip_rewards, _ends_at_lost_lives(task, parts)
    identity = {
        "content": dataset.content_hash,
        "selection": asdict(dataset.selection),
        "wrapper": config["wrapper"] | {"key_order": wrappers.key_order, "stack": None} | left_out,
        "shaping": shaping,
        "code": source_hash(user_sources(targets(config["wrapper"]))),
        "libraries": [gym.__version__, cv2.__version__] if wrappers.steps else None,
    } | ({"mask": wrappers.mask.text} if wrappers.mask else {})
    if names := PLACEHOLDER.findall(str(config["wrapper"])):
        identity["secrets"] = source_hash({n: os.fsencode(os.environ.get(n, "")) for n in names})

    def wrap(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
        return with_own_randomness(wrappers.wrap(env))

    preprocessing = Preprocessing(
        task.inner_spec, wrap, not wrappers.are_foreign, *shaping, masked=bool(wrappers.mask)
    )
    data = converted(dataset.chosen, preprocessing, identity)
    for name, count in data.outside.items():
        outcome = "are clipped to them" if name.startswith("actions") else "stay as they are"
        notice(f"In {dataset.name}, {count:,} {name} lie outside their bounds, and {outcome}.")
    where = data.lengths.cumsum() - data.lengths, data.lengths
    spec = task.inner_spec
    if task.features is not None and not as_scored:
        spec, device = task.stored_spec, parts.device
        with device.activated():
            # Another device or count of threads may round otherwise.
            how = [task.features.identity, device.name, device.threads, torch.__version__]
            data = with_features(data, task.features, task.features.paths, how)
    return FixedBuffer(spec, wrappers.stack, data.columns, data.finals, *where), data.returns


def _ends_at_lost_lives(task: Task, parts: Parts) -> bool:
    assert task.dataset is not None
    if not parts.env.life_loss or task.make_env is None:
        return False
    if not (lacking := [each.name for each in task.dataset.datasets if not records_lives(each)]):
        return True
    # Without a bootstrap, or in a game of one life, it would change nothing.
    if parts.gamma is not None and (parts.learns_from == "dataset" or parts.batch.offline_share):
        with task.make_env.maker() as game:
            if game.reset(seed=0)[1]["lives"] > 1:
                raise ConfigError(
                    f"env.life_loss=true needs infos['lives'], which {lacking[0]} did not record. "
                    "Add env.life_loss=false."
                )
    return False
