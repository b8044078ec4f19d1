import ast
import json
import re
import runpy
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import yaml

import rlx
from rlx.config import registry

import robot_files
from helpers import QUIET, REPOSITORY, SMALL_CNN, run_process

PAGES = sorted([REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")])
TUTORIAL = REPOSITORY / "docs/tutorial.md"
EXAMPLES = [page for page in PAGES if page != TUTORIAL]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in EXAMPLES if blocks(p, "python")], ids=lambda page: page.name
)
def test_the_python_examples_run(page, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {group: {} for group in registry.SHIPPED})
    exec("\n".join(blocks(page, "python")), {"__name__": "example"})


@pytest.mark.parametrize(
    "text",
    [text for page in EXAMPLES for text in blocks(page, "yaml")],
    ids=lambda text: text.split()[1],
)
def test_the_experiment_examples_pass_rlx_check(text, cli):
    path = Path(text.split()[1])
    path.parent.mkdir()
    path.write_text(text)
    done = cli("check", f"+experiment={path.stem}", "algo.rollout_steps=16")
    assert done.status == 0, done.err


@pytest.mark.slow
def test_the_tutorial():
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", TUTORIAL.read_text(), re.M | re.S):
        path = Path(text.split()[1])
        if language == "sh":
            assert {run_process(*shlex.split(line)[1:]) for line in text.splitlines()} == {0}
        else:
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
    rows = json.loads(Path("outputs/report/table.json").read_text())["rows"]
    assert {row["group"]: row["seeds"] for row in rows} == {
        f"addons={listed} algo={algo}": 3 for algo in ("ppo", "sac") for listed in ("[]", "[bonus]")
    }
    assert len({tuple(row["scores"]) for row in rows}) == 4
    assert Path("outputs/bonus/3/media/debug/distance/step_2048.json").exists()


def test_the_reference_is_what_the_config_files_say():
    made = runpy.run_path(REPOSITORY / "docs/make_reference.py")["page"]()
    assert made == (REPOSITORY / "docs/reference.md").read_text()


def test_the_table_of_algorithms_is_what_they_declare():
    made = runpy.run_path(REPOSITORY / "docs/make_reference.py")["choosing_page"]()
    assert made == (REPOSITORY / "docs/choosing.md").read_text()
    for name in registry.SHIPPED["algo"]:
        assert f"`{name}`" in made
        assert f"](algorithms/{name}.md)" in made


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\(docs/(\S+\.md)\)", (REPOSITORY / "README.md").read_text())
    assert {page.name for page in REPOSITORY.glob("docs/*.md")} <= set(linked)


@pytest.mark.slow
def test_the_readmes_experiment_learns(cli):
    (text,) = blocks(REPOSITORY / "README.md", "yaml")
    path = Path(text.split()[1])
    path.parent.mkdir()
    path.write_text(text)
    assert cli(f"+experiment={path.stem}", *QUIET, "hydra.run.dir=run").status == 0
    assert json.loads(Path("run/result.json").read_text())["eval"]["return_mean"] > 200


@pytest.mark.slow
def test_the_site_has_search_and_loads_nothing_from_other_hosts(tmp_path):
    build = ["-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path / "site"]
    subprocess.run([sys.executable, *build], cwd=REPOSITORY, check=True)
    assert "hindsight" in Path("site/search/search_index.json").read_text()
    elsewhere = r"""(\bsrc=|<link[^>]*href=|url\(|@import )["']?(https?:)?//"""
    for file in [*Path("site").rglob("*.html"), *Path("site").rglob("*.css")]:
        assert not re.search(elsewhere, file.read_text()), file


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_overview_has_every_option_and_root_key():
    rows = dict(
        re.findall(
            r"^\| `([\w.]+)` \| (.*?) \|",
            (REPOSITORY / "docs/configuration.md").read_text().partition("## Your own")[0],
            re.MULTILINE,
        )
    )
    for group in registry.GROUPS:
        assert re.findall(r"`(\w+)`", rows[group]) == list(registry.SHIPPED[group])
    for key, value in rlx.compose().items():
        if key in ("agents", "eval", "checkpoint", "stop"):
            assert {inner: yaml.safe_load(rows[f"{key}.{inner}"]) for inner in value} == value
        elif key not in (*registry.GROUPS, "suggested"):
            assert yaml.safe_load(rows[key]) == value


@pytest.mark.parametrize(
    "home", [*registry.SHIPPED["algo"].values(), *registry.SHIPPED["addon"].values()]
)
def test_what_rlx_new_copies_imports_only_public_names(home):
    source = ast.parse(Path(import_module(f"rlx.{home.partition(':')[0]}").__file__).read_text())
    for node in ast.walk(source):
        if (
            isinstance(node, ast.ImportFrom)
            and node.module.startswith("rlx")
            and node.module != "rlx.ranges"
        ):
            assert node.module.removeprefix("rlx.") in rlx.PUBLIC_MODULES
            assert {alias.name for alias in node.names} <= set(import_module(node.module).__all__)


@pytest.mark.slow
def test_a_lerobot_folder_becomes_an_onnx_policy_in_a_control_loop():
    robot_files.lerobot("v3.0")
    page, names = REPOSITORY / "docs/imitation.md", {}
    for line in blocks(page, "sh")[0].splitlines():
        quick = [*QUIET, *SMALL_CNN, "steps=4", "batch.size=8"] * ("algo=" in line)
        assert run_process(*shlex.split(line)[1:], *quick) == 0
    exec(blocks(page, "py")[0], names)

    class Robot:
        policy, steps = rlx.load_policy("outputs/arm"), 0

        def observe(self):
            state, frame = robot_files.state(1, self.steps), np.full((96, 96, 3), 9, np.uint8)
            self.wanted = self.policy({"state": state, "images": {"top": frame, "wrist": frame}})
            cameras = dict.fromkeys([robot_files.CAMERA, robot_files.CELLS], frame)
            return {"observation.state": state, **cameras}

        def act(self, action):
            np.testing.assert_allclose(action, self.wanted, atol=1e-4)
            self.steps += 1

    names["play"](robot := Robot(), 20)
    assert robot.steps == 20


@pytest.mark.slow
def test_a_csv_file_becomes_an_onnx_policy():
    # A tank whose valve should open when its level is high. It trips if it overflows.
    rng, rows = np.random.default_rng(0), ["batch,level,flow,valve,profit,tripped"]
    for batch in range(60):
        level = rng.uniform(0.2, 0.8)
        for _ in range(40):
            flow, valve = rng.uniform(0.05, 0.15), rng.uniform()
            after = max(level + flow - 0.2 * valve, 0)
            rows.append(f"{batch},{level},{flow},{valve},{1 - 2 * abs(after - 0.5)},{after > 1}")
            if (level := after) > 1:
                break
    Path("plant.csv").write_text("\n".join(rows))
    (commands,) = blocks(REPOSITORY / "docs/own-logs.md", "sh")
    for line in commands.splitlines():
        quick = ["eval.offline_steps=500", "network.hidden=[64,64]"] * ("algo=" in line)
        assert run_process(*shlex.split(line)[1:], *quick) == 0
    levels = np.float32([[0.2, 0.1], [0.8, 0.1]])
    ((low, high),) = onnxruntime.InferenceSession("plant.onnx").run(None, {"observation": levels})
    assert low < 0.5 < high
