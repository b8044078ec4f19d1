import csv
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import rlx
from rlx.errors import ConfigError
from rlx.reporting import statistics
from rlx.reporting.names import names_for

RETURN = "eval/return_mean"
REFERENCES = {"A-v0": [0, 10], "B-v0": [0, 100]}


def picked(table, *keys, **where):
    rows = [row for row in table.to_pylist() if where.items() <= row.items()]
    return [tuple(row[key] for key in keys) for row in rows]


@pytest.fixture
def two_by_two(runs):
    """Normalised, `new` has 0.6, 0.8, 0.5 and 0.9, and `old` 0.1, 0.2, 0.4 and 0.6."""
    runs([6, 8], env_id="A-v0", label="new")
    runs([50, 90], env_id="B-v0", label="new")
    runs([1, 2], env_id="A-v0", label="old")
    runs([40, 60], env_id="B-v0", label="old")


@pytest.mark.usefixtures("two_by_two")
def test_the_aggregate_its_curve_and_the_profiles_against_worked_numbers():
    found = rlx.report("runs", normalize=REFERENCES)
    assert not Path("outputs").exists()
    assert found.aggregate["group"].to_pylist() == ["new", "old"]
    assert found.aggregate["iqm"].to_pylist() == pytest.approx([0.7, 0.3])
    curve = picked(found.aggregate_curves, "step", "iqm", group="new")
    np.testing.assert_allclose(curve, [(24, 0.35), (48, 0.7)])
    thresholds, fractions = np.array(picked(found.profiles, "threshold", "fraction", group="old")).T
    at = np.interp([0, 0.15, 0.3, 0.5, 0.7], thresholds, fractions)
    assert at == pytest.approx([1, 0.75, 0.5, 0.25, 0])
    # All four pairs are won in A, and three in B.
    assert picked(found.improvements, "probability", env="all envs (normalised)") == [(0.875,)]
    assert picked(found.curves, "step", "mean", group="old", env="B-v0") == [(24, 25), (48, 50)]


def test_the_bands_over_envs_resample_seeds_within_each_env():
    # The second env's two seeds give a share of 0, 1/2 or 1, and the first's always 0.
    envs = [np.zeros(6), np.array([0.0, 2])]
    assert np.ravel(statistics.profile(envs, np.array([1.0]))) == pytest.approx([0.25, 0, 0.5])
    scores = list(np.random.default_rng(0).normal(size=(3, 7)))
    scores = [np.sort(each) for each in scores]
    iqm = statistics.summary(scores)["iqm"]
    band = statistics.iqm_band([each[:, None] for each in scores])
    assert np.ravel(band) == pytest.approx([iqm.value, iqm.low, iqm.high])


@pytest.mark.usefixtures("two_by_two")
def test_the_files_and_bold_only_where_intervals_are_apart(report):
    found = report("--name", "old", "Theirs", "--name", "B", "Big & 100%")
    assert [row["env"] for row in found["rows"]] == ["B-v0", "B-v0", "A-v0", "A-v0"]
    assert [row["best"] for row in found["rows"]] == [False, False, True, False]
    # Without references, from the worst logged value to the best final one.
    assert found["aggregates"][0]["bounds"] == {"A-v0": [0.5, 8], "B-v0": [20, 90]}
    lines = Path("out/envs.tex").read_text().splitlines()
    assert r"Env & Theirs & new \\" in lines
    assert r"Big \& 100\% & $50.0^{+10.0}_{-10.0}$ & $70.0^{+20.0}_{-20.0}$ \\" in lines
    assert r"A & $1.50^{+0.50}_{-0.50}$ & $\mathbf{7.00}^{+1.00}_{-1.00}$ \\" in lines
    page = Path("out/report.html").read_text()
    assert ("<b>7.00 [6.00, 8.00]</b>" in page, "<b>70" in page) == (True, False)
    assert {path.stem for path in Path("out").glob("*.pdf")} == {
        *("grid", "aggregate", "profiles", "intervals_all_envs_min-max"),
        *(f"{kind}_{env}" for kind in ("curves", "intervals") for env in REFERENCES),
    }
    written = list(csv.DictReader(Path("out/aggregate.csv").read_text().splitlines()))
    assert [float(row["iqm"]) for row in written] == rlx.report("runs").aggregate["iqm"].to_pylist()


def test_one_seed_or_one_method_is_never_bold(runs):
    runs([1, 2], env_id="A-v0", label="a")
    runs([9], env_id="A-v0", label="b")
    runs([1, 2], env_id="B-v0", label="a")
    found = rlx.report("runs")
    assert found.rows["best"].to_pylist() == [False] * 3
    assert picked(found.aggregate, "group") == [("a",)]
    assert any("did not run on every env: b." in warning for warning in found.warnings)


def test_each_metric_has_its_own_direction_and_its_own_runs(runs, report):
    def costly(score):
        return [{"step": 48, RETURN: score, "cost": 10 * score}]

    runs([1, 2], label="safe", curve=costly)
    runs([5, 6], label="bold", curve=costly)
    runs([10], label="bold", first_seed=2)
    found = report("--metric", RETURN, "--metric", "cost", "--minimize")
    assert [(r["metric"], r["group"], r["mean"], r["best"]) for r in found["rows"]] == [
        (RETURN, "bold", 7, True),
        (RETURN, "safe", 1.5, False),
        ("cost", "safe", 15, True),
        ("cost", "bold", 55, False),
    ]
    assert [run["reason"] for run in found["left_out"]] == ["it has no cost"]


def test_a_profile_of_a_cost_counts_the_runs_below(runs):
    runs([1, 3], env_id="A-v0")
    runs([2, 4], env_id="B-v0")
    found = rlx.report(
        "runs", metric="x", minimize=True, normalize={e: [-4, 0] for e in REFERENCES}
    )
    thresholds, fractions = np.array(picked(found.profiles, "threshold", "fraction")).T
    assert np.interp([0.1, 0.6], thresholds, fractions) == pytest.approx([0.25, 0.75])


def test_envs_with_other_budgets_are_aggregated_by_the_fraction_of_training(runs):
    runs([10], env_id="A-v0")
    runs([50], env_id="B-v0", curve=lambda x: [{"step": 500 * n, RETURN: x} for n in (1, 2)])
    curve = picked(rlx.report("runs", normalize=REFERENCES).aggregate_curves, "progress", "iqm")
    assert curve == [(0.5, 0.5), (1, 0.75)]


def test_the_clock_adds_up_each_rows_seconds_and_an_ended_run_holds_its_value(runs):
    def timed(rates):
        return lambda score: [
            {"step": 100 * n, RETURN: score * n / 2, "time/steps_per_second": rate}
            for n, rate in enumerate(rates, 1)
        ]

    runs([4], curve=timed([50, 25]))  # 2 at 2 s, and 4 at 6 s
    runs([8], curve=timed([50, 10]), first_seed=1)  # 4 at 2 s, and 8 at 12 s
    runs([1], label="untimed")
    found = rlx.report("runs", x="time")
    np.testing.assert_allclose(picked(found.curves, "seconds", "mean"), [(2, 3), (6, 4.8), (12, 6)])
    assert any("1 of 3 runs have no time/steps_per_second" in each for each in found.warnings)


@pytest.mark.parametrize(
    "short",
    [
        {"ALE/Pong-v5": "Pong", "MiniGrid-DoorKey-8x8-v0": "DoorKey-8x8", "mine:Maze-v0": "Maze"},
        {"Hopper-v4": "Hopper-v4", "Hopper-v5": "Hopper-v5"},
        {"ALE/Breakout-v5": "ALE/Breakout", "MinAtar/Breakout-v1": "MinAtar/Breakout"},
        {"Hopper-v5 (mujoco/hopper/expert-v0)": "Hopper expert"},
        {"Pendulum-v1": "Pendulum", "Pendulum-v1 [env.kwargs.g=5]": "Pendulum (g=5)"},
    ],
)
def test_env_names_are_as_short_as_keeps_them_apart(short):
    names = names_for(list(short), [], [], {})
    assert {env: names.short(env) for env in short} == short


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--name", "CartPol", "a"], "Did you mean CartPole"),
        (["--name", "a", "b"], "would both be called b"),
        (["--name", "a", "c", "--name", "a", "d"], "both c and d"),
        (["--name", "a", " "], "needs some text"),
        (["--metric", RETURN, "--metric", "x"], "--minimize after --metric x"),
        (["--minimize", "--metric", RETURN, "--metric", "x"], "after the --metric"),
        (["--minimize", "--maximize"], "both minimized and maximized"),
        (["--metric", RETURN, "--metric", "xx"], "No run has --metric xx"),
        (["--width", "nan"], "--width is in inches"),
        (["--cross-play"], "two or more finished runs of one PettingZoo env"),
        (["eval.episodes=3"], "Only --cross-play takes KEY=VALUE"),
    ],
)
def test_a_mistake_is_named(arguments, message, runs, cli):
    runs([1], label="a")
    runs([2], label="b")
    done = cli("report", "runs", *arguments)
    assert (done.status, message in done.err) == (2, True), done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": "clock"}, "step or time"),
        ({"metric": []}, "one metric"),
        ({"minimize": "cost"}, "cost is not a metric of this report"),
    ],
)
def test_a_mistake_in_python_is_named(arguments, message):
    with pytest.raises(ConfigError, match=message):
        rlx.report("runs", **arguments)


def test_a_report_on_failed_runs_alone_has_empty_tables(runs):
    runs([1], status="failed")
    found = rlx.report([Path("runs")], out="out")
    assert (len(found.rows), len(found.curves), len(found.left_out)) == (0, 0, 1)
    assert json.loads(Path("out/table.json").read_text())["rows"] == []


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_takes_the_tables_and_figures_whatever_the_names(runs):
    for name in ("[a] \\input{x} $a_b$ 50%", "*b^2 & #1 ~<|>"):
        runs([1, -2], env_id=name, label=name)
        runs([3, 4], env_id=name, label="plain")
    rlx.report("runs", out="out")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        r"\input{out/table}\input{out/envs}\includegraphics{out/grid}\end{document}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout
