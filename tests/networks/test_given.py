"""rlx did not make every layer that it is handed."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import rlx
from rlx.config import registry
from rlx.run.algorithm import learners_of
from rlx.store.checkpoints import Checkpoints

from helpers import (
    ONLINE,
    REPOSITORY,
    SMALL,
    assert_same_run,
    episode,
    needs_compiler,
    record,
    run_process,
    walking,
    write_minari,
)
from own_networks import PRETRAINED, Backboned

OWN = [key for key in SMALL if "hidden" not in key] + [
    "imports=[own_networks]",
    "network=backboned",
]
EVERY = list(registry.SHIPPED["algo"])


@pytest.fixture(scope="module")
def walks():
    return record("toy_envs:Walk-v0", 4, 17, continuous=True)


def setting(algo, walks, steps=1):
    if algo in ONLINE:
        return [*OWN, *walking(algo), "env.num_envs=2", f"steps={48 * steps}"]
    plain = ["algo.critic_layer_norm=false"] * (algo == "rebrac")
    return [
        *OWN,
        f"algo={algo}",
        *plain,
        "dataset=minari",
        f"dataset.id={walks}",
        f"steps={4 * steps}",
    ]


def trained(*overrides, folder="run"):
    run = rlx.build(rlx.compose(overrides), folder)
    run.train()
    return run


def encoders(run):
    return [module for module in run.algorithm.modules() if isinstance(module, Backboned)]


@pytest.mark.parametrize("algo", EVERY)
def test_pretrained_weights_arrive_and_only_a_loss_that_trains_them_has_dropout(algo, walks):
    Backboned.calls.clear()
    run = trained(
        *setting(algo, walks), "algo.lr=1e-12", *["algo.actor_lr=1e-12"] * (algo == "cql")
    )
    for encoder in encoders(run):
        torch.testing.assert_close(encoder.neck.weight, torch.full((8, 8), PRETRAINED))
    assert (True, True) in Backboned.calls
    assert (True, False) not in Backboned.calls


@pytest.mark.parametrize("frozen", ["weights", "mode"])
@pytest.mark.parametrize("algo", EVERY)
def test_what_the_user_froze_stays_frozen(algo, frozen, walks):
    Backboned.calls.clear()
    run = trained(*setting(algo, walks), f"network.frozen={frozen}", "optimizer.weight_decay=0.1")
    assert not any(training for training, _ in Backboned.calls)
    optimized = {w for learner in learners_of(run.algorithm) for w in learner.descent.weights}
    for encoder in encoders(run):
        linear, norm, _ = encoder.backbone
        assert (norm.num_batches_tracked, norm.running_mean.any()) == (0, False)
        if frozen == "weights":
            assert (linear.weight == PRETRAINED).all()
            assert linear.weight not in optimized
    assert (run.algorithm.policy.actor.encoder.neck.weight != PRETRAINED).any()


def test_a_target_has_the_statistics_of_its_critic_which_only_its_own_loss_moves(walks):
    sac = trained(*setting("sac", walks)).algorithm
    own, target = (critic.first.encoder.backbone[1] for critic in (sac.critic, sac.target))
    assert own.num_batches_tracked == sac.learn_critic.steps > 0
    assert torch.equal(own.running_mean, target.running_mean)


def test_a_loaded_policy_acts_alike_on_one_row_and_on_many(walks):
    policy = rlx.load_policy(trained(*setting("ppo", walks)).folder)
    seen = [np.full(policy.spec.observation.shape, x, np.float32) for x in (0.1, 0.5, -0.3)]
    np.testing.assert_allclose(policy.act_in_each(seen), [*map(policy, seen)], atol=1e-6)


@pytest.mark.parametrize("method", ["l2", "ewc", "cloning", "shrink_perturb"])
def test_a_continual_method_leaves_a_frozen_backbone_alone(method, walks):
    tasks = ["variants.a.id=null", "variants.b.id=null", "tasks=sequence", "tasks.order=[a,b]"]
    run = trained(
        *setting("ppo", walks, 2), *tasks, f"continual={method}", "network.frozen=weights"
    )
    assert all((encoder.backbone[0].weight == PRETRAINED).all() for encoder in encoders(run))


@pytest.mark.parametrize(
    "compiled", [False, pytest.param(True, marks=[pytest.mark.slow, needs_compiler])]
)
def test_dropout_and_batch_statistics_resume_exactly(compiled, walks, cli):
    keys = [*setting("dqn", walks, 2), "network.noted=false", f"device.compile={compiled}"]
    keys += ["algo.epsilon_steps=9", "algo.schedule_steps=9", "algo.double=true"]
    straight = trained(*keys, folder="straight")
    assert "eagerly" not in (straight.folder / "run.log").read_text()
    norm = straight.algorithm.policy.actor.encoder.backbone[1]
    assert norm.num_batches_tracked == straight.algorithm.learn.steps
    trained(*keys, "steps=48", folder="stopped")
    assert cli("resume", "stopped", "steps=96").status == 0
    assert_same_run("stopped", "straight")


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["bc", "ppo"])
def test_a_copy_from_the_first_release_keeps_the_weights_too(algo, walks):
    shutil.copytree(REPOSITORY / "tests" / "format_1" / "project", ".", dirs_exist_ok=True)
    keys = [*setting(algo, walks), f"algo=my_{algo}", "algo.lr=1e-12", "hydra.run.dir=copy"]
    assert run_process(*keys) == 0
    weight = Checkpoints(Path("copy/checkpoints")).newest()["policy"]["actor.encoder.neck.weight"]
    torch.testing.assert_close(weight, torch.full((8, 8), PRETRAINED))


def test_a_shared_backbone_trains_in_each_encoder(walks):
    Backboned.calls.clear()
    trained(*setting("ppo", walks), "network.shared=true")
    assert {mode for mode, is_trained in Backboned.calls if is_trained} == {True}


@pytest.mark.parametrize("batch", ["slices", "episodes"])
def test_padding_stays_out_of_batch_statistics(batch):
    rng = np.random.default_rng(0)
    steps = [
        episode(rng.normal(10, 1, (n + 1, 3)).astype("f4"), np.zeros((n, 1), "f4"))
        for n in rng.integers(3, 30, 20)
    ]
    data = (
        "algo=bc",
        "dataset=minari",
        f"dataset.id={write_minari(steps, env=gym.make('Pendulum-v1'))}",
        "normalization=none",
    )
    run = trained(*OWN, "network=odd", *data, f"batch={batch}", "batch.size=16", "steps=60")
    norm = run.algorithm.policy.actor.encoder.norm
    assert norm.running_mean.tolist() == pytest.approx([10] * 3, abs=0.2)
    assert norm.running_var.tolist() == pytest.approx([1] * 3, abs=0.3)


def test_a_frozen_backbone_can_be_thawed_in_the_next_run(walks, cli):
    trained(*setting("dqn", walks), "network.frozen=weights")
    assert cli(*setting("dqn", walks), "init_from=run").status == 0
    done = cli(*setting("dqn", walks), "init_from=run", "network.noted=false")
    assert (done.status, "`neutral_keys`" in done.err) == (2, True)


def test_a_lazy_layer_is_refused_by_name(walks, cli):
    done = cli(*setting("dqn", walks), "network=odd", "network.quirk=lazy")
    assert (done.status, "LazyLinear has no weights yet" in done.err) == (2, True)


@pytest.mark.slow
def test_an_export_for_one_number_of_rows_is_refused(walks, cli):
    trained(*setting("dqn", walks), "network=odd")
    assert "fixes the number of rows" in cli("export", "run", "--out", "policy.onnx").err
    assert not Path("policy.onnx").exists()
