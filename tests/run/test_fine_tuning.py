"""From an offline policy to an online one, and choosing among checkpoints."""

import json

import numpy as np
import pytest
import torch

import rlx
from rlx.errors import ConfigError
from rlx.store import tensor_files

from helpers import ALGOS, assert_same_run, build, contents, metrics, offline, record, result, train

PENDULUM = ["env=gym", "env.id=Pendulum-v1"]
MARK = 1.25  # the dataset's one action


@pytest.fixture
def data():
    return offline(record("Pendulum-v1", 3, 20, act=lambda *_: np.float32([MARK])))[1:]


@pytest.mark.parametrize("algo", ["sac", "td3", "crossq"])
def test_warm_up_acts_with_the_loaded_policy(algo, data):
    source = train("algo=bc", *data, "steps=200", "algo.lr=0.02")
    spreads = {}
    for warmup in ("policy", "random"):
        run = build(
            *ALGOS[algo], *PENDULUM, f"init_from={source}", f"init_warmup={warmup}", "steps=19"
        )
        run.train()
        spreads[warmup] = (run.experience.buffer.latest(19).action - MARK).abs().median()
    assert spreads["policy"] < 0.35 < spreads["random"]


def test_dqn_warms_up_with_the_loaded_policy(capsys):
    source = train(*ALGOS["dqn"], "steps=24")
    run = build(*ALGOS["dqn"], f"init_from={source}", "algo.epsilon_final=0", "steps=19")
    run.train()
    steps = run.experience.buffer.latest(19)[:, 0]
    assert steps.action.equal(run.algorithm.policy(steps.observation).mode()[:, 0])
    assert "mostly at random" in capsys.readouterr().err


def test_all_parts_that_fit_are_taken_and_named(data, capsys):
    source = build("algo=iql", *data, "steps=5")
    source.train()
    both = [f"init_from={source.folder}", "init_parts=all", *PENDULUM]
    sac = build(*ALGOS["sac"], *both).algorithm
    assert (
        "Also taken: critic, target. These start afresh: log_temperature" in capsys.readouterr().err
    )
    td3 = build(*ALGOS["td3"], *both, "init_checkpoint=best").algorithm
    theirs = source.algorithm
    for ours, wanted in [
        (sac.target, theirs.target),
        (sac.critic, theirs.critic),
        (td3.target_critic, theirs.critic),
    ]:
        torch.testing.assert_close(ours.state_dict(), wanted.state_dict(), rtol=0, atol=0)
    assert sac.learn_critic.steps == 0
    build(*ALGOS["sac"], *both, "algo.critics=3")
    assert "Also taken: nothing" in capsys.readouterr().err


@pytest.mark.parametrize("batch", ["transitions", "nstep"])
def test_each_batch_has_its_share_of_the_dataset(batch, data):
    share = [f"batch={batch}", "batch.offline_share=0.25", "env.info_keys=[absent]"]
    run = build(*ALGOS["sac"], *PENDULUM, *data, *share, "steps=24")
    run.train()
    for count in (1, 3):
        from_dataset = run.experience.sample(count).action.view(count, 16) == MARK
        assert from_dataset.sum(1).tolist() == [4] * count


@pytest.mark.parametrize(
    "algo",
    [
        ["algo=iql", "algo.warmup_steps=10", "algo.schedule_steps=40", "buffer.capacity=100"],
        [
            *ALGOS["sac"],
            "algo.critics=4",
            "algo.critic_steps=2",
            "algo.critic_dropout=0.1",
            "algo.critic_layer_norm=true",
        ],
        ALGOS["crossq"],
    ],
    ids=lambda algo: algo[0],
)
def test_going_on_online_resumes_exactly(algo, data, cli):
    source = train("algo=iql", *data, "steps=5")
    online = [*algo, *data, f"init_from={source}", "init_parts=all", "batch.offline_share=0.5"]
    online += ["env=gym", "env.id=Pendulum-v1", "env.kwargs.max_episode_steps=9"]
    whole, half = train(*online, "steps=40"), train(*online, "steps=28")
    assert {"train/return", "loss/critic"} <= metrics(whole)[0].keys()
    assert cli("resume", half, "steps=40").status == 0
    assert_same_run(half, whole)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("algo=sac batch.offline_share=0.5 dataset=none", "needs a dataset"),
        ("algo=ppo batch.offline_share=0.5", "mixes a dataset with replay"),
        ("algo=cql batch.offline_share=0.5", "mixes a dataset with replay"),
        ("algo=sac", "add batch.offline_share=0.5"),
        ("algo=bc checkpoint.best_by=eval/retrun_mean", "Did you mean eval/return_mean"),
        ("algo=bc eval.offline=true network=gru batch=slices", "has memory"),
    ],
)
def test_refusals(overrides, message, data):
    with pytest.raises(ConfigError, match=message):
        build(*PENDULUM, *([] if "dataset=none" in overrides else data), *overrides.split())


def test_every_command_takes_a_checkpoints_step(cli):
    dqn = [*ALGOS["dqn"], "algo.epsilon_steps=10", "algo.schedule_steps=60", "algo.lr=0.1"]
    run = train(*dqn, "steps=60", "checkpoint.every=20", "checkpoint.keep=3")
    short, last = result(train(*dqn, "steps=40")), result(run)
    started = build(*dqn, f"init_from={run}", "init_checkpoint=40").algorithm.policy
    for policy in (started, rlx.load_policy(run, checkpoint=40).module):
        assert tensor_files.fingerprint(policy.state_dict()) == short["fingerprint"]
    assert json.loads(cli("eval", run, "--checkpoint", 40, "--json").out) == short["eval"]
    assert "It has: 20, 40, 60" in cli("export", run, "--checkpoint", 30, "--out", "p.onnx").err
    repeated = cli("reproduce", run, "--checkpoint", 40).out
    assert "identical" in repeated
    assert ", return" not in repeated  # the original's is that of a later step
    before = contents(run / "checkpoints")
    assert cli("resume", run, "--checkpoint", 20, "steps=5").status == 2
    assert contents(run / "checkpoints") == before
    assert cli("resume", run, "--checkpoint", 20).status == 0
    assert result(run) == last


@pytest.mark.parametrize(("keys", "pick"), [([], min), (["checkpoint.best_is=highest"], max)])
def test_the_best_policy_by_any_metric_is_kept(keys, pick, cli):
    data = offline(record("CartPole-v1", 10, 20))
    best_by = [
        "checkpoint.best_by=validation/loss",
        "algo.lr=0.05",
        "algo.schedule_steps=400",
        *keys,
    ]
    run = train(*data, *best_by, "steps=200")
    assert cli("resume", run, "steps=400").status == 0
    value, step = pick((row["validation/loss"], row["step"]) for row in metrics(run)[:-1])
    assert result(run)["best"] == {
        "step": step,
        "return_mean": None,
        "metric": "validation/loss",
        "value": value,
    }
    kept, same = rlx.load_policy(run, "best"), train(*data, *best_by, f"steps={step}")
    assert tensor_files.fingerprint(kept.module.state_dict()) == result(same)["fingerprint"]
