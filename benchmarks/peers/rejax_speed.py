"""Rejax's side of benchmarks/speed, with the env in JAX too. It prints the steps a second."""

import json
import sys
import time

import jax
from rejax import PPO

ENVS, ROLLOUT_STEPS = 256, 32


def main(job: dict) -> None:
    ppo = PPO.create(
        env="CartPole-v1",
        num_envs=ENVS,
        num_steps=ROLLOUT_STEPS,
        num_minibatches=4,
        num_epochs=4,
        max_grad_norm=0.5,
        ent_coef=0.0,
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
    )
    first, last = job["window"]
    iterations = (last - first) // (ENVS * ROLLOUT_STEPS)

    def train(state):
        return jax.lax.fori_loop(0, iterations, lambda _, s: ppo.train_iteration(s), state)

    state = ppo.init_state(jax.random.PRNGKey(0))
    compiled = jax.jit(train).lower(state).compile()
    started = time.monotonic()
    jax.block_until_ready(compiled(state))
    print(iterations * ENVS * ROLLOUT_STEPS / (time.monotonic() - started))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
