import json
import shutil
from pathlib import Path

import pytest

from helpers import ALGOS, SMALL, assert_same_run, contents, run_process, toy, train

WALK = [*ALGOS["ppo"], *toy("Walk"), "steps=100"]
MODULE = """
import gymnasium, toy_envs
class Mine(toy_envs.Walk):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, {scale} * reward, *rest
gymnasium.register("Mine-v0", Mine)
"""


def test_a_run_repeats_from_its_folder_after_the_defaults_and_its_source_have_gone(cli):
    source = train(*WALK)
    run = train(*WALK, f"init_from={source}", "seed=1", "eval.every=48")
    shutil.rmtree(source)
    Path("conf/algo").mkdir(parents=True)
    Path("conf/algo/ppo.yaml").write_text("name: ppo\nlr: 1.0")
    system = json.loads((run / "system.json").read_text())
    system["packages"]["rich"] = "0.1"
    (run / "system.json").write_text(json.dumps(system))

    before = contents(run)
    done = cli("reproduce", run, "--out", "again")
    assert (done.status, done.out.split()[-1]) == (0, "identical")
    assert "rich was 0.1 and is now" in done.out
    assert contents(run) == before
    assert_same_run("again", run)
    assert "already holds" in cli("reproduce", run, "--out", "again").err


@pytest.mark.slow
def test_the_first_difference_is_named(cli):
    run = train(*WALK, "steps=2100", "algo.rollout_steps=500")
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    rows[0]["time/steps_per_second"], rows[1]["loss/value"], rows[2]["train/return"] = 1, 7, 8
    (run / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    done = cli("reproduce", run)
    assert (done.status, "step 2000, in loss/value: it was 7 and" in done.out) == (1, True)


@pytest.mark.slow
def test_the_users_module_is_taken_as_it_is_now_or_else_from_the_record(capfd):
    (module := Path("mine.py")).write_text(MODULE.format(scale=1))
    assert run_process(*SMALL, *WALK, "env.id=mine:Mine-v0", "hydra.run.dir=run") == 0
    module.write_text(MODULE.format(scale=2.5))
    assert run_process("reproduce", "run") == 1
    module.unlink()
    assert run_process("reproduce", "run") == 0

    Path("payload").mkdir()
    Path("payload/__init__.py").write_text("open('ran', 'w')")
    Path("run/code/mine").symlink_to(Path("payload").absolute())
    assert run_process("reproduce", "run") == 0
    Path("run/code/mine.py").write_text("open('ran', 'w')")
    assert run_process("reproduce", "run") == 2
    assert not Path("ran").exists()


def test_an_extended_run_repeats_also_if_its_evaluation_changed_on_the_way(cli):
    run = train(*WALK, "eval.every=48")
    assert cli("resume", run, "steps=200", "eval.episodes=2").status == 0
    assert cli("reproduce", run).status == 0


def test_an_unfinished_run_is_refused(cli):
    cli(*SMALL, *WALK, *toy("Faulty", fault="raise"), "hydra.run.dir=run")
    assert "is failed, not finished" in cli("reproduce", "run").err
