import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import minari
import numpy as np
import psutil
import pytest
import torch
from minari.data_collector import EpisodeBuffer

import rlx
from rlx.cli import main
from rlx.device import has_compiler

REPOSITORY = Path(__file__).parents[2]
QUIET = ["logger=none", "device=cpu", "device.threads=1"]
SMALL = [*QUIET, "network.hidden=[16]", "batch.size=16", "eval.episodes=1", "eval.max_steps=30"]
OFF_POLICY = ["algo.warmup_steps=20", "algo.update_every=4", "buffer.capacity=100"]
ALGOS = {
    "ppo": ["algo=ppo", "algo.rollout_steps=24", "algo.epochs=2"],
    "dqn": ["algo=dqn", *OFF_POLICY, "algo.target_every=5"],
    "qrdqn": ["algo=qrdqn", *OFF_POLICY, "algo.target_every=5", "algo.quantiles=4"],
    "pqn": ["algo=pqn", "algo.rollout_steps=24"],
    "sac": ["algo=sac", *OFF_POLICY],
    "tqc": ["algo=tqc", *OFF_POLICY, "algo.quantiles=4", "algo.dropped=1"],
    "td3": ["algo=td3", *OFF_POLICY],
    "crossq": ["algo=crossq", *OFF_POLICY, "algo.critic_hidden=[8]", "algo.renorm_warmup=3"],
}
ONLINE = [*ALGOS, "dagger"]
SMALL_CNN = ["network.channels=[2,2,2]", "network.image_features=8"]
needs_compiler = pytest.mark.skipif(not has_compiler(), reason="no C++ compiler")


class Finished(NamedTuple):
    status: int
    out: str
    err: str


def build(*overrides, folder=None):
    return rlx.build(rlx.compose([*SMALL, *overrides]), folder or f"run-{uuid.uuid4().hex[:8]}")


def train(*overrides, folder=None):
    """Trains a small run, and gives its folder."""
    run = build(*overrides, folder=folder)
    run.train()
    return run.folder


def toy(name, **kwargs):
    settings = [f"env.kwargs.{key}={value}" for key, value in kwargs.items()]
    return [f"env.id=toy_envs:{name}-v0", *settings]


def walking(algo):
    """An online algorithm on the toy Walk, with actions that it takes, and a teacher if need be."""
    env = toy("Walk", continuous="qn" not in algo)
    if algo == "dagger":
        return ["algo=dagger", *OFF_POLICY, *env, f"teacher={train(*env, 'steps=1')}"]
    return [*ALGOS[algo], *env]


def odd(name, **kwargs):
    return [f"env.id=odd_envs:{name}-v0", *toy(name, **kwargs)[1:]]


def research(name, **kwargs):
    return [f"env.id=research_envs:{name}-v0", *toy(name, **kwargs)[1:]]


def paired(name, **kwargs):
    return [f"env.id=paired_envs:{name}-v0", *toy(name, **kwargs)[1:]]


def wrapper(target, **keys):
    settings = "".join(f",{key}:{value}" for key, value in keys.items())
    return f"wrapper.apply.w={{_target_:{target}{settings}}}"


def result(folder):
    return json.loads(Path(folder, "result.json").read_text())


def metrics(folder):
    """The rows of metrics.jsonl, without what depends on the clock."""
    rows = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
    return [{k: v for k, v in row.items() if not k.startswith("time/")} for row in rows]


def assert_same_run(one, other):
    assert result(one)["status"] == "finished"
    # An extended run also counts the policy that it first ended with as a candidate for the best.
    assert result(one) | {"best": None} == result(other) | {"best": None}
    assert metrics(one) == metrics(other)


def _child(arguments, environment):
    os.environ.clear()
    os.environ.update(environment)
    torch.set_num_threads(1)
    sys.exit(main(arguments))


def start_process(*arguments, **environment):
    """The command line in a real process, forked from one that has done the slow imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["rlx.api.resume", "rlx.api.evaluate", "rlx.config.hydra_main", "minari"]
    )
    given = [*map(str, arguments)], os.environ | {k: str(v) for k, v in environment.items()}
    process = context.Process(target=_child, args=given)
    process.start()
    return process


def run_process(*arguments, **environment):
    process = start_process(*arguments, **environment)
    process.join(300)
    process.kill()
    return process.exitcode


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def alive(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(running, processes))


def own_network():
    """A prefix for a command that would reach for other hosts: it gets loopback alone."""
    loopback_up = (
        "import fcntl, os, socket, struct, sys;"
        "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH14x', b'lo', 0x41));"
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    prefix = ["unshare", "--net", "--map-root-user", sys.executable, "-c", loopback_up]
    if not shutil.which("unshare") or subprocess.run([*prefix, shutil.which("true")]).returncode:
        pytest.skip("needs a network namespace")
    return prefix


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {str(path): path.read_bytes() for path in files}


def episode(observations, actions, rewards=None, terminated=True, infos=None):
    steps = len(actions) if rewards is None else len(rewards)
    ends = np.arange(steps) == steps - 1
    return EpisodeBuffer(
        observations=observations,
        actions=actions,
        rewards=np.ones(steps) if rewards is None else rewards,
        terminations=ends & terminated,
        truncations=np.zeros(steps, bool),
        infos=infos,
    )


def write_minari(episodes, **arguments):
    """A dataset that Minari itself writes. Gives its id."""
    name = f"test/d{uuid.uuid4().hex[:8]}-v0"
    minari.create_dataset_from_buffers(name, episodes, **arguments)
    return name


def record(env_id, count, steps, act=None, jpeg_encoding=True, **kwargs):
    """A dataset of `count` episodes in a real env, each cut off after `steps`."""
    env, episodes = gym.make(env_id, **kwargs), []
    env.action_space.seed(0)
    for seed in range(count):
        seen, actions, rewards, ended = [env.reset(seed=seed)[0]], [], [], False
        while not ended and len(actions) < steps:
            actions.append(act(seen[-1]) if act else env.action_space.sample())
            observation, reward, terminated, truncated, _ = env.step(actions[-1])
            seen.append(observation)
            rewards.append(reward)
            ended = terminated or truncated
        episodes.append(episode(np.array(seen), np.array(actions), np.array(rewards), terminated))
    return write_minari(episodes, env=env, jpeg_encoding=jpeg_encoding)


def offline(dataset_id):
    return ["algo=bc", "dataset=minari", f"dataset.id={dataset_id}"]
