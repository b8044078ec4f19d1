"""Training, resuming, scoring and loading runs with several agents."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import rlx
from rlx.errors import ConfigError
from rlx.store.checkpoints import Checkpoints

from games import game
from helpers import ALGOS, SMALL, assert_same_run, build, metrics, result, train

PPO, DQN = ALGOS["ppo"], [*ALGOS["dqn"], "algo.epsilon_steps=50"]
QUICK_PPO = [*PPO, "algo.lr=0.02", "batch.size=96", "env.num_envs=4", "algo.epochs=4"]
POOL = ["opponents=pool", "opponents.every=20", "opponents.size=2", "opponents.present=0.2"]
GRU = ["network=gru", "network.memory=4", "algo.sequence_length=4", "algo.rollout_steps=8"]
PRIORITIZED = ["batch=prioritized", "batch.beta_steps=140"]
RESUMED = {
    "ppo": [*PPO, *game("Relay"), "agents.critic=central", "normalization=running", "addons=[rnd]"],
    "ppo against a pool": [*PPO, *game("Trap", rounds=3), *POOL, *GRU, "wrapper.stack=2"],
    "dqn against random": [*DQN, *game("Trap", rounds=2), "opponents=random", *PRIORITIZED],
    "pqn, a policy each": [*ALGOS["pqn"], *game("Signal"), "algo.epsilon_steps=50"],
    "sac": [*ALGOS["sac"], *game("Relay", continuous=True), "agents.share=none", "batch=nstep"],
    "td3": [*ALGOS["td3"], *game("Relay", continuous=True), "env.set.bonus={uniform:[0,1]}"],
}


@pytest.mark.parametrize("name", RESUMED)
@pytest.mark.slow
def test_a_resume_is_exact(name, cli):
    settings = [*RESUMED[name], "env.num_envs=2", "algo.schedule_steps=140"]
    settings = settings[:-1] if name in ("sac", "td3") else settings
    whole, part = train(*settings, "steps=140"), train(*settings, "steps=74")
    done = cli("resume", part, "steps=140")
    assert done.status == 0, done.err
    assert result(part)["exact"]
    assert_same_run(part, whole)
    assert any(key.startswith("loss/") for key in metrics(whole)[0])


@pytest.mark.slow
def test_workers_give_the_same_run_and_resume_it(cli):
    settings = [*RESUMED["ppo against a pool"], "env.num_envs=3"]
    whole, part = train(*settings, "steps=150"), train(*settings, "steps=75", "env.vector=async")
    assert cli("resume", part, "steps=150").status == 0
    assert_same_run(part, whole)


def test_a_game_that_does_not_repeat_goes_on_but_not_exactly(cli):
    folder = train(*DQN, *game("Relay", fault="unseeded"), "steps=33")
    done = cli("resume", folder, "steps=60")
    assert (done.status, result(folder)["exact"]) == (0, False)
    assert "did not repeat" in done.err


def test_a_shared_policy_needs_the_label_to_tell_agents_apart():
    settings = [*QUICK_PPO, *game("Twins"), "steps=400"]
    assert result(train(*settings))["eval"]["return_mean"] == 0.5
    folder = train(*settings, "agents.label=true")
    assert result(folder)["eval"]["return_mean"] == 1
    policies = [rlx.load_policy(folder, agent=f"twin_{n}") for n in range(2)]
    assert [policy(np.ones(1)) for policy in policies] == [0, 1]
    again = train(*settings, "agents.label=true", f"init_from={folder}", "steps=4")
    assert result(again)["eval"]["return_mean"] == 1


def test_agents_whose_spaces_differ_learn_to_talk():
    run = build(*QUICK_PPO, *game("Signal"), "steps=2000", "eval.episodes=20")
    assert run.train()["eval"]["return_mean"] == 1
    assert run.config["agents"] == {"share": "role", "label": False, "critic": "own", "game": False}


@pytest.fixture(scope="module")
def wary(tmp_path_factory):
    settings = "algo.lr=0.02", "algo.epsilon_final=0.3", "algo.gamma=1", "buffer.capacity=300"
    folder = tmp_path_factory.mktemp("games") / "wary"
    return train(*DQN, *game("Trap"), *settings, "steps=800", "eval.episodes=40", folder=folder)


def test_self_play_learns_that_the_bait_loses(wary):
    first, second = (rlx.load_policy(wary, agent=f"player_{n}") for n in range(2))
    assert first(np.float32([0, 0]), action_mask=[1, 1, 0]) == 0
    assert second(np.float32([1, 1]), action_mask=[1, 0, 1]) == 2


def test_a_game_is_found_out_and_scored_from_both_sides(wary):
    scores = result(wary)["eval"]
    sides = scores["against"]["random"]["sides"]
    assert sides["player_0"] == {"wins": 0, "draws": 40, "losses": 0}
    wins = sides["player_1"]["wins"]  # whenever random play takes the bait
    assert 10 < wins < 30
    assert [scores[count] for count in ("wins", "draws", "losses")] == [wins, 80 - wins, 0]
    assert scores["return_mean"] == pytest.approx(0.75 * wins / 80)
    assert scores["agents"]["player_1"]["return_mean"] == pytest.approx(0.75 * wins / 40)
    assert metrics(wary)[-1]["eval/against/random/win_rate"] == wins / 80


def test_eval_repeats_the_score_and_plays_other_runs(wary, cli):
    assert json.loads(cli("eval", wary, "--json").out) == result(wary)["eval"]
    greedy = train(*DQN, *game("Trap"), "steps=1", folder="greedy")
    state = Checkpoints(greedy / "checkpoints").chosen("last")
    state["policy"]["0.actor.head.values.bias"] += torch.tensor([50.0, 100, 0])
    Checkpoints(greedy / "checkpoints").save(state, [], 1)
    done = cli("eval", wary, "--against", greedy, "--json", "eval.episodes=2")
    assert json.loads(done.out)["against"]["greedy"]["sides"] == {
        "player_0": {"wins": 0, "draws": 2, "losses": 0},
        "player_1": {"wins": 2, "draws": 0, "losses": 0},
    }
    assert "every game from a side was the same" in done.err
    assert "0 won, 1 drawn, 1 lost" in cli("eval", greedy, "--against", wary).out


def test_a_run_keeps_its_opponents(wary, cli):
    shutil.copytree(wary, "rival")
    settings = [*DQN, *game("Trap"), "opponents.runs=[rival]", "algo.schedule_steps=90"]
    run = build(*settings, "steps=90", "agents.label=true")
    run.train()
    part = train(*settings, "steps=45", "agents.label=true")
    shutil.rmtree("rival")
    assert cli("resume", part, "steps=90").status == 0
    assert_same_run(part, run.folder)
    assert list(result(part)["eval"]["against"]) == ["random", "rival"]
    steps = (buffer := run.plan.trainees[0].data.buffer).read(np.arange(len(buffer)))
    assert len(steps) <= 45  # the opponent's moves are not learnt from
    assert set(steps.reward.tolist()) == {0, -0.75}  # it never takes the bait, and always strikes


def test_the_pool_holds_the_newest_copies():
    keep = "checkpoint.every=20", "checkpoint.keep=9"
    folder = train(*DQN, *game("Trap"), *POOL, *keep, "steps=90", "algo.warmup_steps=0")
    saved = Checkpoints(folder / "checkpoints")
    pool, name = saved.chosen("last")["experience"]["rivals"]["pool"], "0.actor.head.values.bias"
    assert len(pool) == 2
    for slot, step in enumerate((60, 80)):
        assert pool[slot][name].equal(saved.chosen(step)["policy"][name])


def test_variants_and_videos(cli):
    variant = "variants.rich.set.bonus=1", "eval.variants=[rich]", "eval.video=true"
    folder = train(*PPO, *game("Relay"), *variant, "steps=5")
    assert result(folder)["evals"]["rich"]["return_mean"] == 39 + 3
    assert (folder / "videos/step_5.mp4").stat().st_size
    assert json.loads(cli("eval", folder, "--variant", "rich", "--json").out)["return_mean"] == 42
    assert rlx.load_env(folder, variant="rich").unwrapped.bonus == 1


@pytest.mark.slow
def test_an_exported_agent_has_its_label_and_frames_built_in(cli):
    settings = "agents.label=true", "agents.critic=central", "wrapper.stack=3", "steps=30"
    folder = train(*PPO, *game("Relay", continuous=True), *settings, "normalization=running")
    assert "runner_0, runner_1, runner_2" in cli("export", folder, "--out", "a.onnx").err
    assert cli("export", folder, "--out", "a.onnx", "--agent", "runner_2").status == 0
    session, policy = (
        onnxruntime.InferenceSession("a.onnx"),
        rlx.load_policy(folder, agent="runner_2"),
    )
    carry = {"frames_0": np.zeros((1, 3, 3), np.float32), "begun": np.zeros(1, bool)}
    frames = np.random.default_rng(0).random((2, 3), np.float32)
    for frame in frames:
        action, *following = session.run(None, {"observation": frame[None], **carry})
        carry = dict(zip(carry, following, strict=True))
        np.testing.assert_allclose(action[0], policy(frame), atol=1e-5)
    whole = {
        "observation": torch.tensor(frames[None, [0, 0, 1]]),
        "agent_label": torch.full((1, 3), 2),
    }
    shared = policy.module.shared
    wanted = shared.actions.decode(shared(rlx.spec.tree.pack(whole, (1,))).mode())
    np.testing.assert_allclose(action, wanted.detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([*game("Signal"), "agents.share=all"], "spaces differ.*agents.share=role"),
        ([*game("Relay"), "algo=bc"], "a dataset, which env=pettingzoo does not support"),
        ([*game("Relay"), "algo=sac", "dataset=demo"], "offline data"),
        ([*game("Relay"), "algo=dqn", "batch=hindsight"], "batch=hindsight relabels"),
        ([*game("Relay"), "algo=dqn", "agents.critic=central"], "no critic.*algo=ppo"),
        ([*game("Relay"), "variants.a={}", "tasks=sequence", "tasks.order=[a]"], "support tasks"),
        ([*game("Relay"), "env.vector=native"], "env.vector=async"),
        ([*game("Relay"), "wrapper.apply.w._target_=gymnasium.wrappers.ClipAction"], "SuperSuit"),
        ([*game("Relay", speed=1)], "cannot be made with these env.kwargs"),
        ([*game("Relays")], "Did you mean Relay"),
        ([*game("Trap"), "opponents.runs=[nowhere]"], "opponents.runs names .*nowhere"),
        (["env=pettingzoo", "env.id=classic/tictactoe-v2"], "Did you mean classic/tictactoe-v3"),
        (["env=pettingzoo", "env.id=CartPole-v1"], "Use env=gym"),
        (["env=pettingzoo", "env.id=tictactoe", "env.interface=parallel"], "no parallel interface"),
        (["env.id=mpe2.simple_spread_v4"], "env=pettingzoo"),
        (["opponents=self"], "for several agents"),
        (["agents.label=true"], "for several agents"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(overrides, message):
    with pytest.raises(ConfigError, match=message):
        build(*overrides)


def test_commands_for_one_agent_refuse_a_team(wary, cli):
    for arguments, message in [
        (["collect", wary, "--id", "mine/team-v0", "--episodes", 1], "a dataset has one agent"),
        (["eval", wary, "--offline"], "env=pettingzoo"),
        ([*SMALL, f"init_from={wary}"], "several agents"),
        ([*SMALL, "algo=dagger", f"teacher={wary}"], "several agents"),
        (["eval", wary, "--against", train("steps=1")], "has one agent"),
    ]:
        done = cli(*arguments)
        assert (done.status, message in done.err) == (2, True), done.err


def test_a_strangers_module_needs_trust(cli):
    folder = train(*PPO, "env=pettingzoo", "env.id=games", "steps=5")
    assert cli("eval", folder).status == 0
    (folder / "config.yaml").write_text((folder / "config.yaml").read_text() + "# elsewhere\n")
    assert "--trust" in cli("eval", folder).err


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        [
            "env.id=mpe2.simple_tag_v4",
            "opponents=pool",
            "opponents.every=20",
            "agents.critic=central",
        ],
        ["env.id=mpe/simple_spread-v4", "env.interface=aec", "agents.critic=central"],
        ["env.id=pettingzoo.classic.connect_four_v3", "opponents=random", "eval.video=true"],
        ["env.id=rps_v2", "wrapper.stack=2", "env.interface=aec"],
    ],
    ids=lambda overrides: overrides[0],
)
def test_third_parties_games_resume_exactly(overrides, cli):
    settings = [*PPO, "env=pettingzoo", *overrides]
    whole, part = train(*settings, "steps=150"), train(*settings, "steps=67")
    done = cli("resume", part, "steps=150")
    assert (done.status, result(part)["exact"]) == (0, True), done.err
    assert_same_run(part, whole)
    assert Path(whole, "videos").exists() == ("eval.video=true" in overrides)


@pytest.mark.slow
def test_foraging_trains_and_its_resume_says_that_a_reset_saw_the_episode_before(cli):
    foraging = ["env=pettingzoo", "env.id=lbforaging:Foraging-5x5-2p-1f-v3", "agents.share=none"]
    done = cli("resume", part := train(*PPO, *foraging, "steps=67"), "steps=150")
    assert (done.status, result(part)["exact"]) == (0, False)
    assert "ForagingEnv.players" in done.err
