"""Prints the fingerprint of a short run of every algorithm, eager and compiled.

python benchmarks/fingerprints.py > after.txt

A change that should move no number leaves the output as it was, on the same machine.
"""

import tempfile

import rlx

COMMON = "logger=none eval.episodes=0 device=cpu device.threads=1 network.hidden=[32] batch.size=32"
REPLAY = "steps=300 algo.warmup_steps=100"
PENDULUM = "env.id=Pendulum-v1"
DATASET = "dataset=demo dataset.id=rlx/pendulum/mixed-v0 steps=100"
ALGORITHMS = {
    "ppo": "steps=512 algo.rollout_steps=128 algo.lr_final=0 algo.clip_final=0.1",
    "pqn": "steps=512 algo.rollout_steps=128",
    **dict.fromkeys(("dqn", "qrdqn"), f"{REPLAY} algo.lr_final=0"),
    **dict.fromkeys(("sac", "td3", "crossq", "tqc"), f"{REPLAY} {PENDULUM}"),
    **dict.fromkeys(("bc", "iql", "td3_bc", "rebrac", "cql", "flow"), DATASET),
}
TASKS = "variants.a.set.length=0.4 variants.b.set.length=0.8 tasks.order=[a,b]"
# Other parts with state, which are run eagerly.
PARTS = [
    ("ppo", "network=gru env.num_envs=2"),
    ("ppo", "network=lstm normalization=running"),
    ("ppo", "env.id=rlx/PointMass-v0 env.num_envs=8"),
    ("ppo", "env.vector=native env.num_envs=4 algo.entropy_weight=[[0,0.1],[400,0]]"),
    ("ppo", f"tasks=sequence {TASKS} continual=ewc"),
    ("dqn", f"tasks=mixture {TASKS}"),
    ("dqn", "batch=prioritized batch.n=3"),
    ("sac", "batch=nstep wrapper.stack=2"),
    ("bc", "network=gru batch=slices"),
    ("bc", "algo.chunk=4"),
]


def fingerprint(algo: str, more: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        config = rlx.compose(f"algo={algo} {COMMON} {ALGORITHMS[algo]} {more}".split())
        return rlx.build(config, folder).train()["fingerprint"]


if __name__ == "__main__":
    modes = [(algo, f"device.compile={mode}") for mode in ("false", "true") for algo in ALGORITHMS]
    for algo, more in PARTS + modes:
        print(fingerprint(algo, more)[:16], algo, more, flush=True)
