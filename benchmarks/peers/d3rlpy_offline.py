"""d3rlpy's side of benchmarks/offline.py, which passes it a JSON object and reads back scores."""

import json
import sys

import d3rlpy
import gymnasium as gym
import numpy as np
import torch
from d3rlpy import algos, dataset, preprocessing


def transitions(path: str, discrete: bool, stack: int = 1) -> dataset.ReplayBuffer:
    """d3rlpy drops an unfinished episode's last row, so that row is padding here."""
    stored, episodes = np.load(path), []
    for number, terminated in enumerate(stored["terminated"]):
        seen, actions, rewards = (stored[f"{field}{number}"] for field in "oar")
        actions, rewards = actions.reshape(len(rewards), -1), rewards[:, None]
        if terminated:
            seen = seen[:-1]
        else:
            actions, rewards = (np.concatenate([x, x[-1:]]) for x in (actions, rewards))
        episodes.append(dataset.Episode(seen, actions, rewards, bool(terminated)))
    kind = d3rlpy.ActionSpace.DISCRETE if discrete else d3rlpy.ActionSpace.CONTINUOUS
    picker = dataset.FrameStackTransitionPicker(stack) if stack > 1 else None
    return dataset.ReplayBuffer(
        dataset.InfiniteBuffer(), transition_picker=picker, episodes=episodes, action_space=kind
    )


def with_quick_batches(buffer: dataset.ReplayBuffer) -> dataset.ReplayBuffer:
    """The batches that d3rlpy would draw, without its slow loop over rows."""
    rows = [buffer.transition_picker(*buffer.buffer[n]) for n in range(buffer.transition_count)]
    columns = vars(dataset.TransitionMiniBatch.from_transitions(rows)).copy()
    del columns["transitions"]

    def sample(size: int) -> dataset.TransitionMiniBatch:
        drawn = np.random.randint(len(rows), size=size)
        picked = {name: column[drawn] for name, column in columns.items()}
        return dataset.TransitionMiniBatch(**picked, transitions=[rows[n] for n in drawn])

    buffer.sample_transition_batch = sample
    return buffer


def config(job: dict, actions: gym.Space) -> d3rlpy.base.LearnableConfig:
    encoder = d3rlpy.models.VectorEncoderFactory(job["hidden"])
    lr, tau = job["lr"], job["tau"]
    shared = {"batch_size": job["batch"], "gamma": job["gamma"]}
    shared["observation_scaler"] = preprocessing.StandardObservationScaler()
    single = {"learning_rate": lr, "encoder_factory": encoder}
    if isinstance(actions, gym.spaces.Discrete):
        if job["algo"] == "bc":
            return algos.DiscreteBCConfig(**single, **shared)
        return algos.DiscreteCQLConfig(
            **single, **shared, alpha=job["cql_alpha"], target_update_interval=round(1 / tau)
        )

    shared["action_scaler"] = preprocessing.MinMaxActionScaler(actions.low, actions.high)
    if job["algo"] == "bc":
        return algos.BCConfig(**single, **shared)
    for part in ("actor", "critic"):
        shared |= {f"{part}_learning_rate": lr, f"{part}_encoder_factory": encoder}
    if job["algo"] == "iql":
        return algos.IQLConfig(**shared, tau=tau, value_encoder_factory=encoder)
    if job["algo"] == "td3_bc":
        return algos.TD3PlusBCConfig(**shared, tau=tau, alpha=job["td3_bc_alpha"])
    if job["algo"] == "rebrac":
        normed = d3rlpy.models.VectorEncoderFactory(job["hidden"], use_layer_norm=True)
        betas = {key: job[key] for key in ("actor_beta", "critic_beta")}
        return algos.ReBRACConfig(**shared | {"critic_encoder_factory": normed}, tau=tau, **betas)
    return algos.CQLConfig(
        **shared,
        tau=tau,
        temp_learning_rate=lr,
        alpha_learning_rate=0.0,
        conservative_weight=job["cql_alpha"],
        n_action_samples=job["cql_samples"],
    )


def score(model: algos.QLearningAlgoBase, env: gym.Env, seeds: list[int]) -> float:
    total = 0.0
    for seed in seeds:
        observation, over = env.reset(seed=seed)[0], False
        while not over:
            action = model.predict(observation[None].astype(np.float32))[0]
            observation, reward, terminated, truncated, _ = env.step(action)
            total, over = total + float(reward), terminated or truncated
    return total / len(seeds)


def main(job: dict) -> None:
    torch.set_num_threads(1)
    d3rlpy.seed(job["seed"])
    env = gym.make(job["env"])
    model = config(job, env.action_space).create()
    data = transitions(job["data"], isinstance(env.action_space, gym.spaces.Discrete))
    epochs = model.fitter(
        with_quick_batches(data),
        n_steps=job["updates"],
        n_steps_per_epoch=job["updates"] // job["evaluations"],
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
    )
    print(json.dumps([score(model, env, job["episode_seeds"]) for _ in epochs]))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
