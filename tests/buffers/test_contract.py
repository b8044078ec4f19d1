"""One meaning of a transition, whatever its source.

Every source plays `Counter`, whose observation is its step count in an array that it reuses, and
whose episodes time out after three rewards of 1.
"""

import numpy as np
import pytest
import torch

from rlx.batch import EpisodeBatch, StepType, TimeStepBatch
from rlx.datasets import read_episodes
from rlx.samplers.uniform import Episodes, NStep, Slices, Transitions

from helpers import ALGOS, build, episode, offline, toy, write_minari
from toy_envs import Counter


def from_envs(*overrides):
    run = build(*overrides, *toy("Counter"), "env.num_envs=2", "steps=48")
    run.train()
    return run.experience.buffer


def counter_dataset(data_format):
    counts = np.arange(4, dtype=np.float32)[:, None]
    episodes = [episode(counts, np.zeros(3, int), terminated=False) for _ in range(4)]
    return write_minari(episodes, env=Counter(), data_format=data_format)


def from_dataset(*overrides):
    return build(*offline(counter_dataset("hdf5")), *overrides).experience.buffer


BUFFERS = {
    "rollout": lambda: from_envs(*ALGOS["ppo"]),
    "replay": lambda: from_envs(*ALGOS["dqn"], "buffer.capacity=20"),
    "memmap": lambda: from_envs(*ALGOS["dqn"], "buffer=memmap"),
    "async envs": lambda: from_envs(*ALGOS["dqn"], "env.vector=async"),
    "dataset in memory": lambda: from_dataset("buffer=replay"),
    "dataset on disk": lambda: from_dataset(),
    "dataset played back": lambda: from_dataset(
        "wrapper.apply.w={_target_:toy_envs.Scaled,factor:1}"
    ),
}


def assert_contract(batch):
    if "mask" in batch.extras:
        batch = batch[batch.extras["mask"]]
    assert TimeStepBatch.from_tensordict(batch.spec, batch[:].to_tensordict()) == batch[:]
    if isinstance(batch, EpisodeBatch):
        assert EpisodeBatch.from_tensordict(batch.spec, batch.to_tensordict()) == batch
    count = batch.observation[:, 0]
    assert set(count.tolist()) == {0, 1, 2}
    assert torch.equal(batch.next_observation[:, 0], count + 1)
    assert (batch.reward == 1).all()
    assert not batch.terminated.any()
    assert torch.equal(batch.truncated, count == 2)
    kinds = torch.tensor([StepType.FIRST, StepType.MID, StepType.TIMEOUT])
    assert batch.step_type.tolist() == kinds[count.long()].tolist()


@pytest.mark.parametrize("source", BUFFERS)
def test_every_sampler_on_every_buffer(source):
    buffer = BUFFERS[source]()
    for sampler in (Transitions(64), NStep(64, n=1), Slices(16, length=4), Episodes(4)):
        assert_contract(sampler.sample(buffer, np.random.default_rng(0)))


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_stored_episodes(data_format):
    assert_contract(EpisodeBatch.concatenate(read_episodes(counter_dataset(data_format))))
