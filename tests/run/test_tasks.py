import json
from pathlib import Path

import numpy as np
import pytest
import torch

import rlx
from rlx.envs import MeasurePerformance
from rlx.errors import ConfigError
from rlx.evaluation.transfer import transfer_metrics
from rlx.run.signals import Interrupted

from helpers import ALGOS, SMALL, assert_same_run, build, metrics, paired, research, result, train
from research_envs import Dial

LEVELS = "variants={a:{set:{level:1.0}},b:{set:{level:2.0}},c:{set:{level:4.0,length:3}}}"
DIALS = [*research("Dial"), LEVELS, "tasks.order=[a,b,c]", "steps=36"]
SEQUENCE = [*DIALS, *ALGOS["dqn"], "algo.warmup_steps=4", "tasks=sequence"]
MIXTURE = [*SEQUENCE[:-1], "tasks=mixture"]
GRAVITIES = "variants={a:{set:{NAME:4.0}},b:{set:{NAME:15.0}},c:{set:{NAME:9.0}}}"


@pytest.fixture(autouse=True)
def no_steps_yet():
    Dial.steps.clear()


def physics(algo, *more):
    name, env = ("g", "Pendulum-v1") if algo in ("sac", "td3") else ("gravity", "CartPole-v1")
    tasks = [GRAVITIES.replace("NAME", name), "tasks.order=[a,b,c]", "tasks=sequence"]
    limit = ["env.kwargs.max_episode_steps=13", "env.num_envs=2", "steps=180", "eval.every=50"]
    return [*ALGOS[algo], f"env.id={env}", *tasks, *limit, *more]


def stopped_at(step, *overrides):
    run = build(*overrides)

    def poll():
        if run.step >= step:
            raise Interrupted(2)

    run._stop.poll = poll
    with pytest.raises(Interrupted):
        run.train()
    return run.folder


def test_the_metrics_against_worked_numbers():
    matrix = [[1, 2, 3], [10, 5, 4], [7, 20, 9], [6, 12, 30]]
    assert transfer_metrics(matrix, in_sequence=True) == {
        "average": (6 + 12 + 30) / 3,
        "forgetting": ((10 - 6) + (20 - 12)) / 2,
        "zero_shot": ((5 - 2) + (9 - 3)) / 2,
    }
    assert transfer_metrics([[1], [5]], True) == {
        "average": 5,
        "forgetting": None,
        "zero_shot": None,
    }


def test_a_sequence_gives_each_task_its_steps_and_ends_episodes_as_timeouts():
    run = build(*SEQUENCE, "tasks.order=[a,b,a]", "tasks.steps=[7,12,17]", "eval.episodes=0")
    tasks = run.train()["tasks"]
    assert Dial.steps == [1] * 7 + [2] * 12 + [1] * 17
    assert (tasks["steps"], tasks["online"], tasks["matrix"]) == ([0, 7, 19, 36], [5, 10, 5], None)
    stored = run.experience.buffer.latest(36)[:, 0]
    assert stored.truncated.nonzero().flatten().tolist() == [6, 18]
    assert stored.next_observation[:, 0].tolist() == Dial.steps


def test_the_matrix_has_the_scores_at_the_boundaries():
    run = train(*physics("ppo", "tasks.order=[a,b,a]", "eval.episodes=3", "algo.lr=0.05"))
    rows = {row["step"]: row for row in metrics(run) if "eval/return_mean" in row}
    tasks = result(run)["tasks"]
    assert tasks["matrix"] == [
        [rows[step][f"eval/{name}/return_mean"] for name in "aba"] for step in (0, 60, 120, 180)
    ]
    assert tasks["average"] == pytest.approx(result(run)["eval"]["return_mean"])


def test_a_mixture_shares_out_steps_and_not_episodes():
    tasks = result(train(*MIXTURE, "steps=400", "tasks.steps=[1,1,2]", "eval.episodes=0"))["tasks"]
    assert [Dial.steps.count(level) for level in (1, 2, 4)] == pytest.approx([100, 100, 200], abs=5)
    assert set(Dial.steps[:15]) == {1, 2, 4}
    assert tasks["online"] == [5, 10, 12]


def test_a_mixture_stores_each_tasks_own_observations_and_label():
    run = build(*MIXTURE, "tasks.label=true", "eval.episodes=0")
    run.train()
    stored = run.experience.buffer.latest(36)[:, 0]
    for seen in (stored.observation, stored.next_observation):
        assert seen["observation"][:, 0].tolist() == Dial.steps
        assert (2 ** seen["task"]).tolist() == Dial.steps


def test_a_drift_has_no_boundary():
    levels = "variants={a:{},b:{set:{level:11.0}}}"
    run = build(
        *research("Dial"),
        *ALGOS["dqn"],
        levels,
        "tasks=sequence",
        "tasks.order=[a,b,a]",
        "tasks.drift=true",
        "steps=24",
        "eval.episodes=0",
    )
    run.train()
    assert Dial.steps[::5] == [1, 1, 3.5, 9.75, 6]
    assert not run.experience.buffer.latest(24).truncated.any()


@pytest.mark.parametrize("batch", ["transitions", "prioritized"])
def test_replay_can_be_dropped_at_a_switch(batch):
    run = build(*SEQUENCE, "tasks.keep_replay=false", f"batch={batch}", "algo.update_every=1")
    run.train()
    assert set(run.experience.sample(8).reward.tolist()) == {4}
    assert (
        run.algorithm.learn.steps == 3 * 9 * run.algorithm.cadence.gradient_steps
    )  # each task has its warm-up


@pytest.mark.parametrize(
    ("algo", "more"),
    [
        ("ppo", "continual=cloning tasks.label=true"),
        ("ppo", "continual=l2 network=gru network.memory=4 normalization=running"),
        ("ppo", "tasks=mixture env.set.force_mag={uniform:[5,15]}"),
        ("pqn", "continual=ewc continual.samples=4 algo.lr=[[0,0],[90,0.01],[180,0]]"),
        ("dqn", "tasks.keep_replay=false batch=prioritized wrapper.stack=2"),
        ("sac", "continual=shrink_perturb env.set.l={start:0.5,end:2,steps:150}"),
        ("td3", "tasks.drift=true continual=cloning"),
    ],
)
@pytest.mark.slow
def test_a_resume_is_exact_at_a_boundary_and_within_a_task(algo, more, cli):
    overrides = physics(algo, *more.split())
    whole = train(*overrides)
    for step in (60, 134):
        folder = stopped_at(step, *overrides)
        assert cli("resume", folder).status == 0
        assert_same_run(folder, whole)


@pytest.mark.slow
@pytest.mark.parametrize("tasks", ["sequence", "mixture"])
def test_workers_give_the_same_run(tasks, cli):
    overrides = physics("ppo", f"tasks={tasks}", "env.set.force_mag={start:5,end:15,steps:150}")
    folder = stopped_at(134, *overrides, "env.vector=async")
    assert cli("resume", folder).status == 0
    assert_same_run(folder, train(*overrides))


def test_a_native_env_takes_a_sequence():
    ends = "variants={a:{},b:{set:{x_threshold:1e-9}}}"
    run = train(
        *ALGOS["ppo"], ends, "tasks=sequence", "tasks.order=[a,b]", "env.vector=native", "steps=96"
    )
    assert result(run)["tasks"]["online"][1] == 1


def test_a_longer_resume_moves_no_boundary(cli):
    run = train(*SEQUENCE)
    assert cli("resume", run, "steps=60").status == 0
    assert result(run)["tasks"]["steps"] == [0, 12, 24, 60]
    assert_same_run(
        run,
        train(
            *SEQUENCE,
            "steps=60",
            "tasks.steps=[12,12,36]",
            "algo.schedule_steps=36",
            f"algo.epsilon_steps={rlx.compose(SEQUENCE).algo.epsilon_steps}",
        ),
    )


def test_a_task_without_an_update_is_named(capsys):
    build(*SEQUENCE, "tasks.keep_replay=false", "tasks.steps=[30,3,3]")
    told = capsys.readouterr().err
    assert [f"task {name} gets no update" in told for name in "abc"] == [False, True, True]


def test_labels_cannot_change_places_through_init_from():
    labelled = [*SEQUENCE, "tasks.label=true"]
    with pytest.raises(ConfigError, match=r'tasks.order=\["a","b","c"\]'):
        build(*labelled, "tasks.order=[b,a,c]", f"init_from={train(*labelled)}")


def test_cloning_keeps_more_than_one_rollout_and_only_of_its_task():
    run = build(*DIALS, "algo.rollout_steps=4", "tasks=sequence", "continual=cloning")
    run.train()
    assert (
        run.plan.trainees[0].addons.by_name["continual"].kept[0][:, 0].tolist()
        == [1] * 12 + [2] * 12
    )


def test_a_users_loop_counts_as_the_run_does():
    data = MeasurePerformance(rlx.env_dataset(rlx.compose(SEQUENCE)))
    tasks = []
    while not data.env.exhausted:
        for _ in data:
            tasks.append(data.unwrapped.task)
            data.send(0)
    assert tasks == ["a"] * 12 + ["b"] * 12 + ["c"] * 12
    returns = {step: episode["return"] for step, episode in data.performance.items()}
    assert returns == {5: 5, 10: 5, 17: 10, 22: 10, 27: 12, 30: 12, 33: 12, 36: 12}
    assert result(train(*SEQUENCE))["tasks"]["online"] == [5, 10, 12]


@pytest.mark.slow
def test_a_report_compares_methods_and_draws_the_tasks(cli):
    for seed in range(2):
        for number, how in enumerate([SEQUENCE, MIXTURE, [*SEQUENCE, "continual=l2"]]):
            train(*how, f"seed={seed}", folder=f"runs/{seed}-{number}")
    done = cli("report", "runs", "--out", "report")
    assert "tasks.forgetting" in done.out
    rows = json.loads(Path("report/table.json").read_text())["rows"]
    assert [(row["evals.b"], row["evals.b_low"], row["seeds"]) for row in rows] == [(10, 10, 2)] * 3
    assert sorted(len(row["tasks"]["matrix"]) for row in rows) == [2, 4, 4]
    assert {path.name.partition("_")[0] for path in Path("report").glob("*.pdf")} >= {
        "tasks",
        "matrix",
    }
    for name in ("table.csv", "table.tex", "report.html"):
        assert "evals.c" in Path("report", name).read_text()


@pytest.mark.slow
def test_atari_games_share_the_full_action_set(cli):
    games = ["env=atari", "variants={pong:{},breakout:{id:ALE/Breakout-v5}}", *ALGOS["ppo"]]
    run = train(*games, "tasks=sequence", "tasks.order=[pong,breakout]", "steps=48")
    assert rlx.load_env(run, variant="breakout").action_space.n == 18
    assert cli("eval", run).status == 0
    assert "full_action_space=true" in cli("check", *SMALL, *games, "eval.variants=[breakout]").err


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("variants.b.kwargs.size=3", "The task b has other spaces"),
        ("variants.b.id=CartPole-v1", "variants.b"),
        ("tasks.order=[a,d]", "tasks.order names d"),
        ("tasks.order=[]", "at least one"),
        ("tasks.steps=[1,35]", "each of the 3 tasks"),
        ("tasks.steps=10", "Use steps=30"),
        ("env.num_envs=13", "less than one step for each env"),
        ("tasks.label=true variants.d=null eval.variants=[d]", "has no label"),
        ("tasks.drift=true variants.b.kwargs.length=2", "Move the numbers under `set`"),
        ("tasks.drift=true tasks.label=true", "tasks.label=false"),
        ("tasks=mixture continual=ewc", "Use tasks=sequence"),
    ],
)
def test_refusals(overrides, message):
    with pytest.raises(ConfigError) as error:
        build(*SEQUENCE, *overrides.split())
    assert message in str(error.value)


NEVER_ENDING = [
    *ALGOS["dqn"],
    *paired("Lever", length=0),
    *("variants.a.set.sign=0.0", "variants.b.set.sign=1.0", "tasks=mixture", "tasks.order=[a,b]"),
    *("buffer.capacity=2000", "algo.warmup_steps=2000", "eval.episodes=0", "steps=2000"),
]


@pytest.mark.parametrize(("shares", "paid"), [("[1,1]", 1000), ("[3,1]", 500)])
def test_a_mixture_keeps_its_shares_though_episodes_never_end(shares, paid):
    run = build(*NEVER_ENDING, f"tasks.steps={shares}", "tasks.label=true")
    run.train()
    steps = run.experience.buffer.read(np.arange(2000))
    assert steps.reward.abs().sum() == paid
    assert torch.equal(steps.observation["task"], steps.next_observation["task"])
    assert not steps.terminated.any()

    data = rlx.env_dataset(rlx.compose([*NEVER_ENDING, f"tasks.steps={shares}"]))
    total = 0
    while not data.exhausted:
        total += sum(data.send(1) for _ in data)
    assert total == paid


def test_an_episode_that_waits_for_another_task_goes_on_whole(cli):
    lengths = ["variants.a.kwargs.length=50", "variants.b.kwargs.length=50", "tasks.turn_steps=7"]
    keys = [*NEVER_ENDING, *lengths, "env.info_keys=[mine:sum]", "env.vector=async"]
    keys += ["algo.schedule_steps=9", "algo.epsilon_steps=9"]
    straight, stopped = train(*keys, "steps=1000"), train(*keys, "steps=123")
    row = metrics(straight)[0]
    assert (row["train/length"], row["train/mine"]) == (50, 50_000)
    assert cli("resume", stopped, "steps=1000").status == 0
    assert_same_run(stopped, straight)
