import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlx.reporting import statistics
from rlx.util import processes
from rlx.util.config_keys import labels

from helpers import ALGOS, SMALL, own_network, result, toy

HOSTILE = '=1+1 <img src=x onerror="document.title=1"> \\input{x} $a_b$ 50% \x1b[2J'


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_estimates_against_worked_numbers():
    one = statistics.summary([np.array([1.0, 2, 3, 4, 6, 8, 10, 102])])
    assert [one[name].value for name in ("mean", "median", "iqm")] == [17, 5, 5.25]
    several = statistics.summary([np.array([0.0, 2]), np.array([3.0, 5]), np.array([9.0, 11])])
    assert [several[name].value for name in ("mean", "median", "iqm")] == [5, 4, 4.75]
    # In the first env 3.5 of 6 pairs are won, and in the second none.
    ours, theirs = [np.array([1.0, 3, 5]), np.array([0.0])], [np.array([2.0, 3]), np.array([1.0])]
    assert statistics.improvement(ours, theirs).value == pytest.approx(3.5 / 12)
    assert statistics.summary([np.array([7.0])])["mean"] == statistics.Estimate(7, None, None)


def test_intervals_are_stratified_and_as_wide_as_theory_says():
    constant = statistics.summary([np.zeros(5), np.full(5, 100.0)])["mean"]
    assert (constant.low, constant.high) == (50, 50)
    scores = np.random.default_rng(0).normal(size=400)
    mean = statistics.summary([scores])["mean"]
    assert mean.high - mean.low == pytest.approx(2 * 1.96 * scores.std() / 20, rel=0.08)


@given(*[st.lists(st.integers(-5, 5), min_size=1, max_size=6)] * 2)
def test_the_chances_of_each_beating_the_other_add_up_to_one(x, y):
    x, y = [np.array(x, float)], [np.array(y, float)]
    total = statistics.improvement(x, y).value + statistics.improvement(y, x).value
    assert total == pytest.approx(1)
    assert statistics.summary(x) == statistics.summary([x[0][::-1]])


@pytest.mark.slow
def test_a_real_sweep_is_reported_without_torch_or_its_code(cli):
    sweep = [*SMALL, *ALGOS["ppo"], *toy("Walk"), "steps=48", "algo.lr=0.1,0.01", "seed=0,1"]
    sweep.append("eval.every=24")
    assert cli("-m", *sweep, "hydra.sweep.dir=runs").status == 0
    code = (
        "import sys, rlx.cli; assert not rlx.cli.main(); "
        "assert not {'torch', 'toy_envs', 'hydra'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", code, "report", "runs", "runs/0", "--out", "out"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "beats a run of" in printed
    rows = {row["group"]: row for row in read_csv("out/table.csv")}
    scores = [result(f"runs/{job}")["eval"]["return_mean"] for job in (0, 1)]
    assert float(rows["algo.lr=0.1"]["mean"]) == pytest.approx(np.mean(scores))
    assert rows["algo.lr=0.1"]["seeds"] == rows["algo.lr=0.01"]["seeds"] == "2"
    assert [path.read_bytes()[:4] for path in Path("out").glob("*.pdf")] == [b"%PDF"] * 2


@pytest.mark.slow
def test_a_large_report_is_the_same_on_one_core_and_on_two(runs, report, monkeypatch):
    runs(range(50), env_id="A-v0")
    runs(range(50, 101), env_id="B-v0").joinpath("config.yaml").write_text("[")
    made = []
    for cores in (1, 2):
        monkeypatch.setattr(processes, "usable_cores", lambda cores=cores: cores)
        made.append((report(), sorted(path.name for path in Path("out").glob("*.pdf"))))
        shutil.rmtree("out")
    assert made[0] == made[1]
    assert (len(made[0][0]["left_out"]), len(made[0][1])) == (1, 8)


def test_groups_ignore_seed_device_and_logging_and_curves_are_means(runs, report):
    runs([1, 2, 3], algo_lr=0.1)
    runs([4, 5], algo_lr=0.1, first_seed=3, device_threads=4, logger_name="x", checkpoint_keep=9)
    runs([2, 4, 6, 8, 10], algo_lr=0.2, algo_clip=0.3)
    found = report()
    assert [(r["group"], r["seeds"], r["mean"]) for r in found["rows"]] == [
        ("algo.lr=0.2 algo.clip=0.3", 5, 6),
        ("algo.lr=0.1 algo.clip=0.2", 5, 3),
    ]
    assert (found["improvements"][0]["probability"], found["warnings"]) == (pytest.approx(0.8), [])
    curves = read_csv("out/curves.csv")
    assert [(float(r["step"]), float(r["mean"])) for r in curves[:2]] == [(24, 3), (48, 6)]
    lowest = report("--metric", "x", "--minimize")
    same = [each | {"metric": "x"} for each in found["improvements"]]
    assert (lowest["rows"][0]["mean"], lowest["improvements"]) == (-6, same)


def test_a_loss_is_minimized_and_an_unknown_metric_needs_a_direction(runs, report, cli):
    for score in (1, 2):
        row = {"step": 48, "loss/value": score, "error": score, "eval/error/return_mean": score}
        (runs([score], algo_lr=score) / "metrics.jsonl").write_text(json.dumps(row) + "\n")
    assert report("--metric", "loss/value")["rows"][0]["mean"] == 1
    assert report("--metric", "eval/error/return_mean")["rows"][0]["mean"] == 2
    assert "Add --maximize or --minimize" in cli("report", "runs", "--metric", "error").err
    assert report("--metric", "error", "--maximize")["rows"][0]["mean"] == 2


def test_a_copy_of_a_run_counts_once(runs, report):
    shutil.copytree(runs([1, 4]), "runs/copy")
    found = report()
    assert [row["mean"] for row in found["rows"]] == [2.5]
    assert [run["reason"] for run in found["left_out"]] == [f"it repeats {Path.cwd()}/runs/001"]


def test_runs_on_other_data_under_the_same_id_are_not_pooled(runs, report):
    for seed, content in enumerate("aab"):
        folder = runs([seed], first_seed=seed, dataset_name="minari", dataset_id="d")
        (folder / "system.json").write_text(json.dumps({"format": 1, "dataset": {"hash": content}}))
    assert [(row["env"].split()[-1], row["mean"]) for row in report()["rows"]] == [
        ("[dataset.content=a]", 0.5),
        ("[dataset.content=b]", 2),
    ]


@pytest.mark.parametrize(
    "command",
    [
        "report runs --x step --x time",
        "report runs --out=a --ou b",
        "eval run --checkpoint last --checkpoint best",
        "import log.csv --id a --id b",
        "collect run --id a --episodes 1 --episodes 2",
        "-cd a seed=1 --config-dir b",
        "--cfg job --cfg hydra",
    ],
)
def test_no_command_drops_a_repeated_flag(command, cli):
    done = cli(*command.split())
    assert (done.status, "takes one value, but is given both" in done.err) == (2, True), done.err


def test_what_cannot_be_averaged_is_listed_and_what_is_doubtful_is_warned_of(runs, report):
    runs([1, 3])
    runs([5], code="b")
    runs([1000], status="failed")
    runs([1000], status="running")
    runs([float("nan")])
    (runs([1000]) / "result.json").write_text("{")
    (runs([1000]) / "result.json").write_text('{"format": 2}')
    (runs([1000]) / "config.yaml").write_text("format: 1\na: !!python/object/apply:os.mkdir [ran]")
    bomb = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))
    (runs([1000]) / "config.yaml").write_text(f"format: 1\na0: &a0 1\n{bomb}")
    (runs([1000]) / "config.yaml").write_text("a: " + "[" * 200_000)

    found = report()
    assert [(row["seeds"], row["mean"]) for row in found["rows"]] == [(3, 3)]
    statuses = [run["status"] for run in found["left_out"]]
    assert statuses == ["failed", "killed", "finished", *["unreadable"] * 5]
    expected = ["8 of 11 runs", "Too few seeds", "counted twice", "different code"]
    assert all(text in warning for text, warning in zip(expected, found["warnings"], strict=True))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("scores.yaml", "A-v0: [0, 10]\nB-v0: [-1e2, 100]"),
        ("scores.json", '{"A-v0": [0, 10], "B-v0": [-100, 100]}'),
        ("scores.csv", "\ufeffenv,low,high\r\nA-v0, 0, 10\r\n\r\nB-v0,-100,100\r\n"),
    ],
)
def test_reference_scores_give_an_aggregate_over_envs(name, text, runs, report):
    runs([5, 7], env_id="A-v0", algo_lr=0.1)
    runs([0, 100], env_id="B-v0", algo_lr=0.2)
    Path(name).write_bytes(text.encode())
    found = report("--normalize", name, "--group-by", "algo.name")
    assert (found["rows"][0]["env"], len(found["rows"])) == ("all envs (normalised)", 3)
    assert found["rows"][0]["mean"] == pytest.approx((0.6 + 0.75) / 2)


def test_what_a_dataset_says_of_its_env_makes_no_group(runs, report):
    for game in ("pong", "skiing"):
        runs([1], env_name="dataset", env_id=game, dataset_id=game, env_kwargs={"game": game})
    assert [(row["group"], row["env"]) for row in report()["rows"]] == [
        ("algo=ppo", "pong (pong)"),
        ("algo=ppo", "skiing (skiing)"),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "nowhere is not a folder"),
        (["runs", "--metric", "eval/return"], "Did you mean eval/return_mean?"),
        (["runs", "--group-by", "algo.lrr"], "Did you mean algo.lr?"),
        (["runs", "--normalize", "other.yaml"], "no scores for CartPole-v1"),
        (["runs", "--normalize", "flat.yaml"], "two numbers, the lower first"),
    ],
)
def test_a_mistake_is_named(arguments, message, runs, cli):
    runs([1])
    Path("other.yaml").write_text("A-v0: [0, 1]")
    Path("flat.yaml").write_text("CartPole-v1: [1, 1]")
    done = cli("report", *arguments)
    assert (done.status, message in done.err) == (2, True), done.err


def test_names_stay_text_in_the_terminal_csv_and_latex_and_no_link_is_followed(runs, cli):
    video = runs([1], env_id=HOSTILE) / "videos/step_48.mp4"
    video.unlink()
    Path("secret").write_text("x" * 30)
    video.symlink_to(Path("secret").absolute())
    assert "\x1b" not in "".join(cli("report", "runs", "--out", "out")[1:])
    assert read_csv("out/table.csv")[0]["env"] == f"'{HOSTILE}"
    assert r"\textbackslash{}input\{x\} \$a\_b\$ 50\%" in Path("out/table.tex").read_text()
    page = Path("out/report.html").read_text()
    assert ("<img src=x" in page, "<video" in page) == (False, False)


INSPECT_PAGE = """
import json, os, shutil, sys
from selenium import webdriver
options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
for flag in ["--headless", "--disable-gpu", *["--no-sandbox"] * (os.geteuid() == 0)]:
    options.add_argument(flag)
with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
    browser.get(sys.argv[1])
    print(json.dumps(browser.execute_async_script('''
        const all = selector => [...document.querySelectorAll(selector)];
        const ready = video => video.readyState || new Promise(r => video.onloadedmetadata = r);
        Promise.all(all("video").map(ready)).then(() => arguments[0]({
            title: document.title,
            images: all("img").map(image => image.naturalWidth > 0),
            videos: all("video").map(video => video.duration > 0),
            settings: all(".scores td:first-child").map(cell => cell.textContent),
            leftOut: all("#left-out td:nth-child(2)").map(cell => cell.textContent),
            differences: all("#differences td:first-child").map(cell => cell.textContent),
            requests: performance.getEntriesByType("resource").filter(r => !/^data:/.test(r.name)),
            fits: document.documentElement.scrollWidth <= innerWidth,
        }));''')))
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and its driver")
def test_the_page_in_a_browser(runs, report):
    runs([3, 4], algo_x=HOSTILE)
    runs([1, 2], algo_x="plain")
    runs([0], status="failed")
    report()
    alone = Path(shutil.copy("out/report.html", "alone.html")).absolute()
    command = [*own_network(), sys.executable, "-c", INSPECT_PAGE, alone.as_uri()]
    seen = subprocess.check_output(command, timeout=200, env=os.environ | {"SE_OFFLINE": "true"})
    assert json.loads(seen) == {
        "title": "rlx report: eval/return_mean",
        "images": [True, True],
        "videos": [True, True],
        "settings": [f"algo.x={HOSTILE}", "algo.x=plain"],
        "leftOut": ["failed"],
        "differences": ["algo.x"],
        "requests": [],
        "fits": True,
    }


def test_every_key_that_differs_shows_and_other_kwargs_are_another_env(runs, cli, report):
    runs([1, 2], algo_lr=0.1, algo_clip=0.1)
    runs([3, 4], algo_lr=0.2, algo_clip=0.3)
    runs([5, 6], algo_lr=0.2, algo_clip=0.3, env_kwargs={"g": 5})
    runs([7, 8], algo_name="mine", algo_lr=0.2, algo_clip=0.3, batch_size=99)
    found = report()
    assert {(row["env"], row["group"], row["mean"]) for row in found["rows"]} == {
        ("CartPole-v1", "algo=ppo algo.lr=0.1 algo.clip=0.1", 1.5),
        ("CartPole-v1", "algo=ppo algo.lr=0.2 algo.clip=0.3", 3.5),
        ("CartPole-v1 [env.kwargs.g=5]", "algo=ppo algo.lr=0.2 algo.clip=0.3", 5.5),
        ("CartPole-v1", "algo=mine algo.lr=0.2 algo.clip=0.3", 7.5),
    }
    assert {pair["env"] for pair in found["improvements"]} == {"CartPole-v1"}
    for text in (cli("report", "runs").out, Path("out/table.tex").read_text()):
        assert ("batch.size=99" in text, "env.kwargs.g=5" in text) == (True, True)


@pytest.mark.parametrize(
    ("source", "seeds"),
    [
        ("init_from=in_0/${seed}", [2]),
        ("init_from=in_0/0", [2]),
        ("init_from=in_0/0,in_0/1", [2, 2]),
    ],
)
@pytest.mark.slow
def test_a_value_that_follows_the_seed_makes_no_rival(source, seeds, cli, report):
    sweep = ["-m", *SMALL, "steps=1", "seed=0,1"]
    assert cli(*sweep, "hydra.sweep.dir=in_0").status == 0
    assert cli(*sweep, source, "hydra.sweep.dir=runs").status == 0
    assert [row["seeds"] for row in report()["rows"]] == seeds


def test_a_key_that_tells_two_settings_apart_is_in_every_label():
    settings = [{"steps": steps, "algo.x": x} for steps, x in ("60", "61", "91")]
    assert labels(settings) == ["steps=6 algo.x=0", "steps=6 algo.x=1", "steps=9 algo.x=1"]
