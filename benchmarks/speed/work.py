"""The work that is timed: its settings for rlx, its peers, and its arithmetic."""

from itertools import pairwise
from typing import NamedTuple


def mlp(*widths: int) -> int:
    """The multiply-adds of one forward pass."""
    return sum(before * after for before, after in pairwise(widths))


def trained(forward: int, first_layer: int) -> int:
    """Forward, and back to the weights and the inputs, which the first layer does not need."""
    return 3 * forward - first_layer


def ppo(inputs: int, outputs: int, epochs: int) -> int:
    forward = mlp(inputs, 64, 64, outputs) + mlp(inputs, 64, 64, 1)
    return forward + epochs * trained(forward, 2 * inputs * 64)


FIRST_CONVOLUTION = 20 * 20 * 32 * (4 * 8 * 8)
CNN = FIRST_CONVOLUTION + 9 * 9 * 64 * (32 * 4 * 4) + 7 * 7 * 64 * (64 * 3 * 3) + mlp(3136, 512, 6)
Q, QUANTILES = mlp(4, 256, 256, 2), mlp(4, 256, 256, 2 * 32)
ACTOR, VALUE, TWINS = mlp(17, 256, 256, 12), mlp(17, 256, 256, 1), 2 * mlp(23, 256, 256, 1)
CRITIC_STEP = TWINS + trained(TWINS, 2 * 23 * 256)  # the targets, then the twins themselves
SAC = ACTOR + 256 * (ACTOR + CRITIC_STEP + trained(ACTOR, 17 * 256) + 2 * TWINS)


class Work(NamedTuple):
    title: str
    unit: str
    env: str
    window: tuple[int, int]  # the steady state lies between these steps, and the run ends there
    settings: str  # rlx's; the peers' are in peers/*_speed.py, under the same name
    targets: dict[str, float]  # how many times as fast as each peer
    multiply_adds: float  # for each step
    in_bfloat16: float | None = None  # the target there
    per_step: int = 1  # units

    @property
    def offline(self) -> bool:
        return "d3rlpy" in self.targets


WORK = {
    "ppo_cartpole": Work(
        "PPO CartPole",
        "steps",
        "CartPole-v1",
        (5000, 45_000),
        "+experiment=cartpole_ppo",
        {"sb3": 4, "sbx": 2},
        ppo(4, 2, epochs=20),
    ),
    "ppo_many_envs": Work(
        "PPO CartPole, 256 envs",
        "steps",
        "CartPole-v1",
        (163_840, 1_638_400),
        "algo=ppo env.vector=native env.num_envs=256 algo.rollout_steps=32 algo.epochs=4 "
        "batch.size=2048",
        {"rl_games": 1, "rejax": 1},
        ppo(4, 2, epochs=4),
    ),
    "ppo_in_torch": Work(
        "PPO CartPole in torch, 256 envs",
        "steps",
        "CartPole-v1",
        (163_840, 1_638_400),
        "+experiment=cartpole_torch_ppo env.vector=native algo.lr=3e-4 algo.lr_final=null",
        {"rejax": 1.2},
        ppo(4, 2, epochs=4),
    ),
    "ppo_in_torch_shared": Work(
        "PPO CartPole in torch, 256 envs, two processes",
        "steps",
        "CartPole-v1",
        (163_840, 1_638_400),
        "+experiment=cartpole_torch_ppo env.vector=native algo.lr=3e-4 algo.lr_final=null "
        "device.processes=2",
        {"rejax": 1.2},
        ppo(4, 2, epochs=4),
    ),
    "ppo_spread": Work(
        "Shared PPO simple_spread",
        "steps",  # of the game, in which three agents act
        "mpe2.simple_spread_v4",
        (2048, 10_240),
        "algo=ppo env=pettingzoo env.id=mpe2.simple_spread_v4",
        {"sb3": 1.5},
        3 * ppo(18, 5, epochs=10),
    ),
    "ppo_halfcheetah": Work(
        "PPO HalfCheetah",
        "steps",
        "HalfCheetah-v5",
        (5000, 25_000),
        "algo=ppo env.id=HalfCheetah-v5 env.num_envs=1 algo.rollout_steps=2048",
        {"sb3": 3, "sbx": 3},
        ppo(17, 6, epochs=10),
    ),
    "ppo_lstm": Work(
        "PPO with an LSTM",
        "steps",
        "rlx/CartPoleNoVel-v0",
        (2560, 12_800),
        "algo=ppo network=lstm env.id=rlx/CartPoleNoVel-v0 env.num_envs=8 algo.rollout_steps=32 "
        "algo.sequence_length=32 batch.size=256 network.hidden=[] network.memory=64",
        {"sb3": 3},
        (1 + 3 * 10) * 2 * 4 * 64 * (2 + 64),
    ),
    "ppo_masks": Work(
        "PPO Taxi with masks",
        "steps",
        "Taxi-v4",
        (5120, 25_600),
        "algo=ppo env.id=Taxi-v4 spec.action_mask=info.action_mask env.num_envs=8 "
        "algo.rollout_steps=128",
        {"sb3": 3},
        ppo(500, 6, epochs=10),
    ),
    "dqn_cartpole": Work(
        "DQN CartPole",
        "steps",
        "CartPole-v1",
        (3000, 15_000),
        "+experiment=cartpole_dqn batch=transitions network.hidden=[256,256] algo.double=false "
        "algo.dueling=false algo.lr_final=null",
        {"sb3": 2.5, "sbx": 1.2},
        Q + 128 * 64 / 256 * (Q + trained(Q, 4 * 256)),
    ),
    "sac_halfcheetah": Work(
        "SAC HalfCheetah",
        "steps",
        "HalfCheetah-v5",
        (1000, 2000),
        "+experiment=halfcheetah_sac algo.warmup_steps=900",
        {"sb3": 1.7, "sbx": 1.1},
        SAC,
    ),
    "qrdqn_cartpole": Work(
        "QR-DQN CartPole",
        "steps",
        "CartPole-v1",
        (2000, 8000),
        "algo=qrdqn algo.double=false algo.gradient_steps=1 algo.target_every=250",
        {"sb3": 2},
        QUANTILES + 64 / 4 * (QUANTILES + trained(QUANTILES, 4 * 256)),
    ),
    "tqc_halfcheetah": Work(
        "TQC HalfCheetah",
        "steps",
        "HalfCheetah-v5",
        (1000, 2000),
        "algo=tqc algo.lr=3e-4 env.id=HalfCheetah-v5 algo.warmup_steps=900",
        {"sb3": 2},
        SAC + 256 * 6 * 2 * mlp(256, 24),  # the further quantiles, in each pass of the critics
    ),
    "sac_hindsight": Work(
        "SAC PointMaze with hindsight",
        "steps",
        "gymnasium_robotics:PointMaze_UMaze-v3",
        (1000, 2000),
        "algo=sac batch=hindsight env.id=gymnasium_robotics:PointMaze_UMaze-v3 "
        "algo.warmup_steps=900",
        {"sb3": 1.7},
        SAC,  # nearly all of it is in the hidden layers
    ),
    "ppo_pong": Work(
        "PPO Pong",
        "steps",
        "ALE/Pong-v5",
        (2000, 6000),
        "+experiment=atari_ppo",
        {"sb3": 1.5},
        CNN + 4 * trained(CNN, FIRST_CONVOLUTION),
        in_bfloat16=2,
    ),
    "bc_pong": Work(
        "BC Pong",
        "samples",
        "ALE/Pong-v5",
        (100, 300),
        "algo=bc wrapper.stack=4 network.hidden=[] batch.size=128 algo.validation=0",
        {"d3rlpy": 1.6},
        128 * trained(CNN, FIRST_CONVOLUTION),
        in_bfloat16=2.2,
        per_step=128,
    ),
    "iql": Work(
        "IQL",
        "updates",
        "HalfCheetah-v5",
        (200, 1200),
        "algo=iql network.hidden=[256,256] batch.size=256",
        {"d3rlpy": 2},
        256 * (CRITIC_STEP + VALUE + trained(VALUE + mlp(17, 256, 256, 6), 2 * 17 * 256)),
    ),
}


# Shipped experiments at their shipped length, as whole processes, against Stable-Baselines3.
WHOLE, WHOLE_TARGET = ("cartpole_ppo", "cartpole_dqn", "pendulum_sac", "pendulum_ppo"), 2
