import json
import shutil
from pathlib import Path

import pytest

from helpers import ALGOS, SMALL, result, run_process, train


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    return train(*ALGOS["ppo"], "steps=24", folder=tmp_path_factory.mktemp("real") / "run")


def edit(path, change):
    Path(path).write_text(json.dumps(change(json.loads(Path(path).read_text()))))


def test_a_copy_differs_in_nothing(real, cli):
    lines = cli("diff", real, shutil.copytree(real, "copy")).out.splitlines()
    assert [line for line in lines[2:] if line] == [
        f"{part}: the same" for part in ("Config", "Code", "Versions", "Score")
    ]


def test_config_versions_and_score(cli):
    real = train(*ALGOS["ppo"], "steps=24")
    other = train(*ALGOS["ppo"], "steps=24", "algo.clip=0.3", "label=b")
    edit(other / "system.json", lambda x: x | {"packages": x["packages"] | {"torch": "0.1"}})
    edit(other / "result.json", lambda x: x | {"eval": x["eval"] | {"return_mean": -7.5}})
    found = json.loads(cli("diff", real, other, "--json").out)
    assert found["config"] == {"label": ["null", "b"], "algo.clip": ["0.2", "0.3"]}
    assert (list(found["versions"]), found["versions"]["torch"][1]) == (["torch"], "0.1")
    scores = list(map(float, found["score"]["eval.return_mean"]))
    assert (scores, found["code"]) == ([result(real)["eval"]["return_mean"], -7.5], {})
    assert "algo.clip 0.2 0.3" in " ".join(cli("diff", real, other).out.split())


def test_a_version_that_changed_at_a_resume_shows(real, cli):
    shutil.copytree(real, "copy")
    edit("copy/system.json", lambda x: x | {"resumes": [x | {"python": "9.9"}]})
    first, both = json.loads(cli("diff", real, "copy", "--json").out)["versions"]["python"]
    assert both == f"{first}, then 9.9"


@pytest.mark.slow
def test_the_lines_that_differ_in_the_users_code(cli):
    for name in "ab":
        Path("mine.py").write_text(f"BONUS = '{name}'\n")
        keys = [*SMALL, *ALGOS["ppo"], "steps=24", "imports=[mine]", f"hydra.run.dir={name}"]
        assert run_process(*keys) == 0
    found = json.loads(cli("diff", "a", "b", "--json").out)
    assert "code hash" in found["code"]
    assert [line[:12] for line in found["files"]["mine.py"][-2:]] == [
        "-BONUS = 'a'",
        "+BONUS = 'b'",
    ]


def test_what_is_no_run_is_named(real, cli):
    shutil.copytree(real, "damaged")
    edit("damaged/result.json", lambda x: {"format": 1})
    for other, message in {"nowhere": "not a run's folder", "damaged": "not as rlx writes"}.items():
        done = cli("diff", real, other)
        assert (done.status, message in done.err) == (2, True), done.err
