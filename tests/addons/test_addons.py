"""The interface, through a user's own add-ons."""

import shutil
from pathlib import Path

import pytest
import torch

from rlx.config import registry

from helpers import (
    ALGOS,
    ONLINE,
    REPOSITORY,
    SMALL,
    assert_same_run,
    build,
    metrics,
    needs_compiler,
    offline,
    paired,
    record,
    result,
    run_process,
    toy,
    train,
    walking,
    wrapper,
)

OWN = "imports=[own_addons]"
PPO, DQN, SAC = ([*ALGOS[name], OWN] for name in ("ppo", "dqn", "sac"))
POINT_MASS = ["env.id=rlx/PointMass-v0", "env.num_envs=2", "algo.rollout_steps=8"]


@pytest.fixture(scope="module")
def pendulum():
    return offline(record("Pendulum-v1", 3, 20))


def online(name):
    return [*walking(name), OWN]


def fingerprint(*overrides):
    return result(train(*overrides))["fingerprint"]


def learnt_from(*overrides):
    """The last batch or rollout that the algorithm got."""
    run, seen = build(*overrides), []
    take = "rollout" if run.algorithm.learns_from == "rollouts" else "sample"
    run.algorithm.update = lambda data, step: seen.append(getattr(data, take)()) or {}
    run.train()
    return seen[-1]


@pytest.mark.parametrize("name", ALGOS)
def test_a_bonus_trains_as_an_env_that_pays_it_but_is_not_scored(name):
    setting = *online(name), "steps=48", "normalization=running"
    added = train(*setting, "addons=[double]")
    paid = train(*setting, wrapper("research_envs.Scaled", by=2))
    assert result(added)["fingerprint"] == result(paid)["fingerprint"]
    assert 2 * result(added)["eval"]["return_mean"] == result(paid)["eval"]["return_mean"]
    assert 2 * metrics(added)[0]["train/return"] == pytest.approx(metrics(paid)[0]["train/return"])


@pytest.mark.parametrize(("listed", "reward"), [("bonus,double", 4), ("double,bonus", 3)])
@pytest.mark.parametrize("algo", [PPO, DQN], ids=["rollouts", "replay"])
def test_they_run_in_the_listed_order_and_leave_the_buffer_alone(algo, listed, reward):
    batch = learnt_from(*algo, *toy("Counter"), f"addons=[{listed}]", "steps=48")
    assert (batch.reward == reward).all()


@pytest.mark.parametrize("sampler", ["batch=nstep", "batch=prioritized batch.n=3"])
def test_n_step_returns_have_the_bonus_of_each_step(sampler):
    setting = *toy("Counter", length=4), "algo.gamma=0.5", "batch.size=64", "steps=24"
    batch = learnt_from(*DQN, *sampler.split(), *setting, "addons=[seen]")
    # The steps pay 1, 2, 3 and 4 with their bonus.
    wanted = torch.tensor([1 + 2 / 2 + 3 / 4, 2 + 3 / 2 + 4 / 4, 3 + 4 / 2, 4])
    assert batch.reward.equal(wanted[batch.observation[:, 0].long()])


def test_a_datasets_share_of_a_batch_gets_the_bonus_too():
    dataset = offline(record("CartPole-v1", 2, 9))[1:]
    batch = learnt_from(*DQN, *dataset, "batch.offline_share=0.5", "addons=[bonus]", "steps=24")
    assert (batch.reward == 2).all()


def test_a_rollout_on_the_device_gets_the_bonus_once():
    plain = learnt_from(*PPO, *POINT_MASS, "steps=16")
    run, seen = build(*PPO, *POINT_MASS, "steps=16", "addons=[bonus]", "normalization=running"), []
    run.algorithm.update = lambda data, step: seen.extend([data.rollout(), data.rollout()]) or {}
    run.train()
    assert seen[1].reward.equal(plain.reward + 1)
    assert run.experience.raw_rollout().reward.equal(plain.reward)


@pytest.mark.parametrize("name", registry.SHIPPED["algo"])
@pytest.mark.slow
def test_with_every_algorithm_a_term_trains_the_encoder_and_resumes_exactly(name, pendulum, cli):
    setting = online(name) if name in ONLINE else [*pendulum, f"algo={name}", OWN]
    steps, saved = (48, 30) if name in ONLINE else (6, 4)
    setting += [f"steps={steps}", f"checkpoint.every={saved}", "algo.lr=0.01"]
    run = build(*setting, "addons=[noisy,decode]")
    first = run.plan.trainees[0].addons.by_name["decode"].head.weight.clone()
    assert run.train()["fingerprint"] != fingerprint(*setting, "addons=[noisy]")
    assert not run.plan.trainees[0].addons.by_name["decode"].head.weight.equal(first)
    assert {"loss/noisy", "loss/decode"} <= metrics(run.folder)[0].keys()

    shutil.copytree(run.folder, "resumed")
    assert cli("resume", "resumed", "--checkpoint", saved).status == 0
    assert_same_run("resumed", run.folder)


@pytest.mark.parametrize("algo", ["ppo", "sac"])
@pytest.mark.slow
def test_what_an_addon_draws_and_logs_changes_no_number(algo):
    setting = *online(algo), "steps=48", *["batch=prioritized"] * (algo == "sac")
    idle = "addons=[rnd,decode,pictures]", "addons.rnd.weight=0", "addons.decode.weight=0"
    runs = [build(*setting, *more) for more in ((), idle)]
    for run in runs:
        run.train()
    torch.testing.assert_close(*(list(run.algorithm.parameters()) for run in runs))
    assert fingerprint(*setting, "addons=[pictures]") == result(runs[0].folder)["fingerprint"]


def test_a_terms_gradient_against_worked_numbers():
    setting = [*offline(record("CartPole-v1", 2, 9)), OWN, "optimizer=sgd", "algo.lr=0.25"]
    plain, pulled = (build(*setting, "steps=1", f"addons=[{names}]") for names in ("", "pull"))
    for run in (plain, pulled):
        run.train()
    biases = [run.algorithm.policy.actor.head.logits.bias for run in (plain, pulled)]
    torch.testing.assert_close(biases[1], biases[0] - 0.25)
    assert pulled.plan.trainees[0].addons.by_name["pull"].own == -0.25


@pytest.mark.slow
@pytest.mark.parametrize(
    ("project", "algo"), [("format_1", "ppo"), ("format_1", "dqn"), ("beb06af", "sac")]
)
def test_copies_from_earlier_releases_take_addons(project, algo):
    shutil.copytree(REPOSITORY / "tests" / project / "project", ".", dirs_exist_ok=True)
    setting = *online(algo), f"algo=my_{algo}", f"imports=[own_addons,my_{algo}]", "steps=48"
    assert run_process(*SMALL, *setting, "addons=[double,decode]", "hydra.run.dir=run") == 0
    assert metrics("run")[0]["loss/decode"] > 0


def test_a_key_follows_its_schedule_in_batches_and_in_a_loss():
    ramp = "[[0,0.0],[100,100.0]]"
    batch = learnt_from(
        *PPO, *toy("Counter"), "addons=[bonus]", f"addons.bonus.weight={ramp}", "steps=48"
    )
    assert (batch.reward == 1 + 47).all()
    setting = *online("ppo"), "addons=[decode]", "steps=24"
    stepped = train(*setting, "addons.decode.weight=[[0,9.0],[20,2.0]]")
    assert result(stepped) == result(train(*setting, "addons.decode.weight=2.0"))
    assert metrics(stepped)[0]["schedule/addons.decode.weight"] == 2


def test_addons_and_a_continual_method_run_together(cli):
    tasks = "variants={a:{},b:{}}", "tasks=sequence", "tasks.order=[a,b]", "continual=l2"
    run = train(*online("ppo"), *tasks, "addons=[decode,noisy]", "steps=96", "checkpoint.every=60")
    assert {"loss/continual", "loss/decode"} <= metrics(run)[-2].keys()
    shutil.copytree(run, "resumed")
    assert cli("resume", "resumed", "--checkpoint", 60).status == 0
    assert_same_run("resumed", run)


def test_a_plain_attribute_that_changes_makes_a_resume_inexact(cli):
    run = train(*online("ppo"), "addons=[forgetful]", "steps=24")
    done = cli("resume", run, "steps=48")
    lost = ", ".join(f"Forgetful.{name}" for name in ("adam", "calls", "count", "own", "totals"))
    assert (f"lacks {lost}." in done.err, result(run)["exact"]) == (True, False), done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("addons=[bonsu]", "bonsu is not a known add-on. Did you mean bonus?"),
        ("addons=[bonus,bonus]", "lists bonus more than once"),
        ("addons=[bonus] addons.bonus.wieght=2", "Did you mean addons.bonus.weight?"),
        ("addons=[bonus] addons.bonus.weight=much", 'addons.bonus.weight="much"'),
        ("addons=[bonus] addons.bonus.weight=1e39", "past the limit"),
        ("addons=[bonus] addons.bonus=2", "addons.NAME.KEY=VALUE"),
        ("addons=[rnd] addons.bonus.weight=2", "Add 'addons=[rnd,bonus]'"),
        ("addons.rdn.weight=2", "Did you mean rnd?"),
        ("addon=rnd", "Write addons=[NAME]"),
        ("addons=[constraint]", "addons.constraint.limit has no default"),
        ("addons=[constraint] addons.constraint.limit=1", "names cost, which the env did not give"),
        ("addons=[gail]", "gail needs a dataset"),
        ("addons=[episodic] algo=dqn", "Use algo=ppo or algo=pqn."),
        ("addons=[decode] network=gru", "has memory"),
        ("addons=[stale] addons.stale.weight=[[0,1.0],[9,4.0]]", "Stale works out root"),
        ("addons=[shadowed]", "a module named features"),
        ("addons=[logs] addons.logs.metric=step", "logs step, and so does the run"),
        ("addons=[logs] addons.logs.metric=eval/return_mean", "and so does the run"),
        (
            "addons=[episodic] variants={a:{},b:{}} tasks=mixture tasks.order=[a,b]",
            "turn_steps=null",
        ),
        ("addons=[drops]", "must return the batch"),
        ("addons=[logs] addons.logs.metric=train/kl", "logs train/kl, and so does the run"),
        ("addons=[logs] addons.logs.metric=train/return", "logs train/return, and so does the run"),
        ("addons=[logs,rnd] addons.logs.metric=loss/rnd", "so does the add-on logs"),
    ],
)
def test_mistakes_are_refused(arguments, message, cli):
    short = ["algo.rollout_steps=8"] * ("dqn" not in arguments)
    done = cli("check", *SMALL, OWN, *short, *arguments.split())
    assert (done.status, message in done.err) == (2, True), done.err


def test_a_policy_loads_where_its_addon_is_not_registered(cli, monkeypatch):
    run = train(*online("ppo"), "addons=[bonus]", "steps=24")
    monkeypatch.delitem(registry.registered("addon"), "bonus")
    assert cli("eval", run).status == 0
    assert "addons.bonus is not registered" in cli("resume", run, "steps=48").err


def test_info_is_not_taken_from_a_dataset(cli):
    dataset = offline(record("paired_envs:Lever-v0", 2, 5))[1:]
    constraint = "addons={constraint:{cost:wave,limit:1}}"
    done = cli(
        "check", *SMALL, *DQN, *paired("Lever"), *dataset, "batch.offline_share=0.5", constraint
    )
    assert (done.status, "which a dataset's steps lack" in done.err) == (2, True), done.err


@pytest.mark.parametrize("shipped", ["rnd", "episodic"])
def test_an_unedited_copy_logs_under_its_own_name(shipped, cli):
    assert f"'addons=[my_{shipped}]'" in cli("new", "addon", f"my_{shipped}", "--from", shipped).out
    own, original = (
        train(*online("ppo"), "steps=24", f"addons=[{name}]") for name in (f"my_{shipped}", shipped)
    )
    assert Path(own, f"code/my_{shipped}.py").exists()
    assert {name.replace("my_", "") for name in metrics(own)[0]} == metrics(original)[0].keys()
    if shipped == "episodic":  # the other draws its weights from a stream of its name
        assert result(own) == result(original)


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_compiled_agrees_with_eager(algo, capsys):
    setting = *online(algo), "addons=[rnd,decode]", "addons.decode.weight=[[0,9.0],[48,1.0]]"
    runs = [
        build(*setting, "steps=48", "batch.size=8", f"device.compile={on}") for on in (True, False)
    ]
    for run in runs:
        run.train()
    assert "eagerly" not in capsys.readouterr().err
    weights = [
        [*run.algorithm.parameters(), *run.plan.trainees[0].addons.by_name["decode"].parameters()]
        for run in runs
    ]
    torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4)
