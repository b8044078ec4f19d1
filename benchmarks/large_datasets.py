"""Peak memory while datasets of growing size are converted and trained on, and the time to reopen.

    python benchmarks/large_datasets.py

It needs about 6 GB of temporary disk. Memory is the process's own, without the mapped cache, whose
pages the system drops when it needs them.
"""

import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import psutil
from minari.data_collector import EpisodeBuffer
from running import ONE_THREAD, output_of

from rlx.datasets.minari.writer import write_dataset
from rlx.envs.maker import registered

PONG_EPISODE = 1479  # Farama's Pong set has ten games, and 14,790 steps
SETS = [
    ("Vectors", "HalfCheetah-v5", 1000, (1000, 10_000), ["algo=bc", "normalization=dataset"]),
    ("Pong frames", "ALE/Pong-v5", PONG_EPISODE, (10, 100), ["+experiment=atari_bc"]),
]
REOPEN = """
import sys, time, rlx, rlx.api.load, rlx.algorithms.bc
started = time.perf_counter()
rlx.build(rlx.compose(sys.argv[1:]))
print(time.perf_counter() - started)
"""


def write(folder: Path, env_id: str, length: int, episodes: int) -> None:
    """Minari writes one episode of random play, and the others are copies of it."""
    env = gym.make(registered(env_id))
    seen, actions = [env.reset(seed=0)[0]], [env.action_space.sample() for _ in range(length)]
    for action in actions:
        observation, _, terminated, *_ = env.step(action)
        seen.append(env.reset()[0] if terminated else observation)
    ends = np.arange(length) == length - 1
    episode = EpisodeBuffer(
        observations=np.array(seen),
        actions=np.array(actions),
        rewards=np.zeros(length),
        terminations=ends & False,
        truncations=ends,
    )
    folder.mkdir()
    write_dataset(folder, env, [episode], {"dataset_id": "benchmark/large-v0"}, jpeg=True)
    with h5py.File(folder / "data" / "main_data.hdf5", "a") as file:
        for number in range(1, episodes):
            file.copy("episode_0", f"episode_{number}")
            file[f"episode_{number}"].attrs["id"] = number
    metadata = folder / "data" / "metadata.json"
    totals = {"total_episodes": episodes, "total_steps": episodes * length}
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | totals))


def peak_bytes(*arguments: str) -> int:
    process, peak = psutil.Popen([sys.executable, "-m", "rlx", *arguments], stdout=sys.stderr), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"rlx {' '.join(arguments)} failed.")
    return peak


if __name__ == "__main__":
    print("| Data | Steps | Peak memory | Second start |\n|---|---|---|---|")
    for label, env_id, length, sizes, choices in SETS:
        for episodes in sizes:
            with tempfile.TemporaryDirectory() as home:
                os.environ["RLX_CACHE_DIR"] = home
                write(Path(home, "data"), env_id, length, episodes)
                setting = [*choices, *ONE_THREAD, "dataset=minari", f"dataset.id={home}/data"]
                setting += ["env=none", "steps=200"]
                peak = peak_bytes(*setting, f"hydra.run.dir={home}/run")
                seconds = float(output_of(sys.executable, "-c", REOPEN, *setting))
            figures = f"{episodes * length:,} | {peak / 1e6:,.0f} MB | {seconds:.2f} s"
            print(f"| {label} | {figures} |", flush=True)
