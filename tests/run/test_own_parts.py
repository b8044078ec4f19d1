"""A user's policy and sampler can do what shipped ones do."""

import json

import minari
import numpy as np
import onnxruntime
import pytest
import torch

import rlx
from rlx.reproducibility.streams import derive_seed

from helpers import ALGOS, SMALL, assert_same_run, build, paired, result, train

OWN = "imports=[own_parts]"
# Episodes of 7 steps end in the middle of a chunk.
CHUNKS = [OWN, "algo=chunks", "env.id=Pendulum-v1", "env.kwargs.max_episode_steps=7"]


def planned(policy, observations):
    """An episode's torques, if every third observation gives a plan."""
    with torch.no_grad():
        plans = policy(torch.as_tensor(observations[::3])).mode()
    return 2 * plans.flatten()[: len(observations)].numpy()


def played(act, env, seed):
    observation, seen, actions, score = env.reset(seed=seed)[0], [], [], 0
    for _ in range(7):
        seen.append(observation)
        actions.append(act(observation))
        observation, reward, *_ = env.step(actions[-1])
        score += reward
    return np.array(seen), np.ravel(actions), score


def test_training_plays_the_queue_and_drops_it_at_an_episodes_end():
    run = build(*CHUNKS, "env.num_envs=2", "steps=28")
    run.algorithm.update = lambda data, step: {}  # so that one policy has made all plans
    run.train()
    for env in range(2):
        for episode in np.arange(14).reshape(2, 7):
            steps = run.experience.buffer.read(episode, env=env)
            expected = planned(run.algorithm.policy, steps.observation)
            assert steps.action.flatten().tolist() == pytest.approx(expected, abs=1e-6)


def test_a_queue_resumes_exactly(cli):
    whole, cut = train(*CHUNKS, "steps=20"), train(*CHUNKS, "steps=8")
    assert cli("resume", cut, "steps=20").status == 0
    assert_same_run(whole, cut)


def test_a_loaded_a_scored_and_a_recorded_policy_play_the_queue(cli):
    run = train(*CHUNKS, "steps=8", "eval.episodes=3", "eval.num_envs=2")
    policy, env = rlx.load_policy(run), rlx.load_env(run)
    for number, score in enumerate(result(run)["eval"]["returns"]):
        policy.reset()
        seen, actions, own = played(policy, env, derive_seed(0, f"evaluation {number}") % 2**31)
        assert actions == pytest.approx(planned(policy.module, seen), abs=1e-6)
        assert own == pytest.approx(score, rel=1e-5)

    assert cli("collect", run, "--id", "chunks/own-v0", "--episodes", 2).status == 0
    for episode in minari.load_dataset("chunks/own-v0"):
        expected = planned(policy.module, episode.observations[:-1])
        assert episode.actions.ravel() == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_an_export_keeps_the_queue(cli):
    run = train(*CHUNKS, "steps=8")
    assert cli("export", run, "--out", "policy.onnx").status == 0
    session = onnxruntime.InferenceSession("policy.onnx")
    initial = session.get_modelmeta().custom_metadata_map
    carry = {
        name: np.array([json.loads(initial[f"initial_{name}"])], kind)
        for name, kind in (("queue", np.float32), ("left", np.int64))
    }

    def act(observation):
        names = ["action", "next_queue", "next_left"]
        action, carry["queue"], carry["left"] = session.run(
            names, {"observation": observation[None], **carry}
        )
        return action[0]

    seen, actions, _ = played(act, rlx.load_env(run), 0)
    assert actions == pytest.approx(planned(rlx.load_policy(run).module, seen), abs=1e-5)


def test_state_outside_the_carry_is_refused(cli):
    done = cli(*SMALL, *CHUNKS, "algo.hoards=true")
    assert (done.status, "initial_carry does not declare" in done.err) == (2, True)


def test_a_sampler_gets_td_errors_and_resumes_with_them(cli):
    keys = [OWN, *ALGOS["dqn"], "batch=surprising"]
    whole, cut = build(*keys, "steps=40"), train(*keys, "steps=20")
    whole.train()
    assert len(set(whole.experience.sampler.errors.values())) > 10
    assert cli("resume", cut, "steps=40").status == 0
    assert_same_run(whole.folder, cut)


def test_a_sampler_relabels_goals_as_hindsight_does():
    keys = [*ALGOS["dqn"], *paired("Relay", goal=3), "algo.warmup_steps=99", "steps=50"]
    own = build(OWN, *keys, "batch=final_goals")
    shipped = build(*keys, "batch=hindsight", "batch.strategy=final", "batch.share=1")
    batches = []
    for run in (own, shipped):
        run.train()
        batches.append(run.experience.sample(20))
    assert batches[0].reward.equal(batches[1].reward)
    assert batches[0].observation["desired_goal"].equal(batches[1].observation["desired_goal"])
    assert batches[0].reward.unique().tolist() == [0, 1]


def test_a_mend_names_a_users_algorithm_and_sampler(cli):
    assert "algo=chunks" in cli(*SMALL, OWN, "algo=dqn", "env.id=Pendulum-v1").err
    assert "batch=surprising" in cli(*SMALL, OWN, "algo=dqn", "batch=slices").err
