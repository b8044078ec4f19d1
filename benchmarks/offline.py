"""Makes datasets with `rlx collect`, trains rlx and d3rlpy on them, and prints the scores.

    python benchmarks/offline.py [DATASET ...] [--algo cql] [--seeds 3] [--no-peer]

What is done is kept, so the command can be stopped and repeated.
"""

import argparse
import json
import os
import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from running import ONE_THREAD, PEERS, output_of, peer_python, rlx, trained, write_for_d3rlpy

from rlx import build, compose, import_arrays
from rlx.reproducibility.streams import derive_seed
from rlx.store.metrics import read_curves

SHARED = {"updates": 5000, "hidden": [64, 64], "batch": 256, "lr": 1e-3, "tau": 0.02}
SHARED |= {
    "cql_alpha": 1.0,
    "cql_samples": 4,
    "td3_bc_alpha": 2.5,
    "actor_beta": 0.01,
    "critic_beta": 0.01,
    "evaluations": 1,  # evenly spaced; the score is the mean of those in the second half
}
# How closely a policy must keep to the data depends on how good that is. Both libraries get these.
BY_DATASET = {
    "pendulum_mixed": {"td3_bc_alpha": 25.0, "actor_beta": 0.001, "critic_beta": 0.001},
    "cartpole_mixed": {"cql_alpha": 0.5},
    "hopper_medium": {"cql_alpha": 5.0, "actor_beta": 1.0, "td3_bc_alpha": 0.33},
    "hopper_replay": {"updates": 30_000, "hidden": [128, 128], "evaluations": 20}
    | {"actor_beta": 0.05, "critic_beta": 0.5},
}

PLAYERS = {
    "pendulum": ["+experiment=pendulum_sac"],
    "cartpole": ["+experiment=cartpole_ppo"],
    "cartpole_poor": ["+experiment=cartpole_ppo", "steps=256", "algo.epochs=1"],
    "hopper_medium": ["+experiment=hopper_ppo", "steps=150_000", "algo.lr_final=null"],
}


class Data(NamedTuple):
    env: str
    parts: list[tuple[str, int, str]]  # a player, its episodes, and its flag for `rlx collect`
    algos: tuple[str, ...]
    gamma: float
    episodes: int  # of evaluation


ALL = ("bc", "iql", "td3_bc", "rebrac", "cql")
DATASETS = {
    "pendulum_expert": Data("Pendulum-v1", [("pendulum", 100, "--noise=0")], ("bc",), 0.95, 50),
    "pendulum_mixed": Data(
        "Pendulum-v1",
        [("pendulum", 30, "--noise=0.2"), ("pendulum", 120, "--random")],
        ALL,
        0.95,
        50,
    ),
    "cartpole_mixed": Data(
        "CartPole-v1",
        [("cartpole", 10, "--noise=0.3"), ("cartpole_poor", 800, "--noise=0.3")],
        ("bc", "iql", "cql"),
        0.99,
        20,
    ),
    "hopper_medium": Data("Hopper-v5", [("hopper_medium", 150, "--noise=0.2")], ALL, 0.99, 20),
    "hopper_replay": Data("Hopper-v5", [], ALL[:-1], 0.99, 10),
}
REPLAY = ["algo=sac", "algo.lr=3e-4", "algo.warmup_steps=5000", "steps=150_000"]
SCORE = "eval/return_mean"


def import_replay(dataset_id: str, env: str, folder: Path) -> None:
    """Every step of a SAC run, from its first random ones on."""
    run = build(compose([*REPLAY, f"env.id={env}", *ONE_THREAD]), folder)
    run.train()
    steps = run.experience.buffer.latest(run.step)[:, 0]
    fields = "observation", "action", "reward", "next_observation", "terminated", "truncated"
    import_arrays(dataset_id, env=env, **{name: getattr(steps, name).numpy() for name in fields})


def collected(name: str, out: Path) -> list[str]:
    ids = []
    for number, (player, episodes, flag) in enumerate(DATASETS[name].parts):
        ids.append(f"benchmark/{name}_{number}-v0")
        if not (out / "minari" / ids[-1]).exists():
            trained(out / "players" / player, *PLAYERS[player])
            rlx(
                "collect",
                out / "players" / player,
                f"--id={ids[-1]}",
                f"--episodes={episodes}",
                flag,
            )
    if not ids:
        ids.append(f"benchmark/{name}-v0")
        if not (out / "minari" / ids[0]).exists():
            shutil.rmtree(out / "players" / name, ignore_errors=True)
            import_replay(ids[0], DATASETS[name].env, out / "players" / name)
    write_for_d3rlpy(ids, out / f"{name}.npz")
    return ids


def late_mean(scores: list[float]) -> float:
    """On Hopper one run's checkpoints differ several times over, so its last says little."""
    return statistics.mean(scores[len(scores) // 2 :])


def ours(name: str, ids: list[str], algo: str, seed: int, out: Path) -> dict[str, float]:
    data, shared = DATASETS[name], SHARED | BY_DATASET.get(name, {})
    keys = {"steps": shared["updates"], "network.hidden": shared["hidden"], "seed": seed}
    keys |= {"batch.size": shared["batch"], "algo.lr": shared["lr"], "eval.episodes": data.episodes}
    keys["eval.every"] = shared["updates"] // shared["evaluations"]
    if algo == "bc":
        keys["algo.validation"] = 0  # so that it learns from the same transitions
    else:
        keys |= {"algo.gamma": data.gamma, "algo.tau": shared["tau"]}
    if f"{algo}_alpha" in shared:
        keys["algo.alpha"] = shared[f"{algo}_alpha"]
    if algo == "iql":
        keys["algo.schedule_steps"] = "null"  # d3rlpy's actor has a constant learning rate too
    if algo == "rebrac":
        keys |= {f"algo.{key}": shared[key] for key in ("actor_beta", "critic_beta")}
    if algo == "cql":
        keys |= {"algo.action_samples": shared["cql_samples"], "algo.actor_lr": shared["lr"]}
        keys["algo.target_every"] = round(1 / shared["tau"])
    choices = [f"algo={algo}", "normalization=dataset", "dataset=minari", f"dataset.id={ids}"]
    settings = [f"{key}={value}" for key, value in keys.items()]
    result = trained(folder := out / name / algo / str(seed), *choices, *settings)
    scores = read_curves(folder / "metrics.jsonl", [SCORE])[SCORE]
    return result["baselines"] | {"score": late_mean([scores[step] for step in sorted(scores)])}


def theirs(name: str, algo: str, seed: int, out: Path) -> float:
    data, kept = DATASETS[name], out / name / algo / f"d3rlpy_{seed}.json"
    if not kept.exists():
        starts = [derive_seed(seed, f"evaluation {number}") for number in range(data.episodes)]
        job = SHARED | BY_DATASET.get(name, {})
        job |= {"algo": algo, "seed": seed, "env": data.env, "gamma": data.gamma}
        job |= {"data": str(out / f"{name}.npz"), "episode_seeds": starts}
        printed = output_of(peer_python("d3rlpy"), PEERS / "d3rlpy_offline.py", json.dumps(job))
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(printed.splitlines()[-1])
    return late_mean(json.loads(kept.read_text()))


def cell(scores: list[float]) -> str:
    each = "; ".join(f"{score:,.0f}" for score in scores)
    return f"**{statistics.mean(scores):,.0f}** ({each})" if scores else "not run"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=list(DATASETS), metavar="DATASET")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, on a thread each")
    parser.add_argument("--out", type=Path, default=Path("outputs/offline"))
    parser.add_argument("--no-peer", action="store_true", help="leave d3rlpy out")
    parser.add_argument("--seeds", type=int, default=3, help="how many")
    parser.add_argument("--algo", choices=ALL, help="only this one")
    args = parser.parse_args()
    out, seeds = args.out.absolute(), range(args.seeds)
    os.environ["MINARI_DATASETS_PATH"] = str(out / "minari")
    if not args.no_peer:
        peer_python("d3rlpy")

    print("| Dataset | Its return | Random | Algorithm | rlx | d3rlpy |\n|---|---|---|---|---|---|")
    with ThreadPoolExecutor(args.jobs) as pool:
        for name in args.datasets:
            ids = collected(name, out)
            for algo in DATASETS[name].algos:
                if args.algo not in (None, algo):
                    continue
                # d3rlpy has no IQL for discrete actions.
                absent = args.no_peer or (name, algo) == ("cartpole_mixed", "iql")
                mine = [pool.submit(ours, name, ids, algo, seed, out) for seed in seeds]
                peers = [pool.submit(theirs, name, algo, seed, out) for seed in seeds if not absent]
                results = [future.result() for future in mine]
                levels = [
                    f"{statistics.mean(result[kind] for result in results):,.0f}"
                    for kind in ("dataset", "random")
                ]
                scores = cell([result["score"] for result in results])
                others = cell([future.result() for future in peers])
                print("|", " | ".join([name, *levels, algo, scores, others]), "|", flush=True)


if __name__ == "__main__":
    main()
