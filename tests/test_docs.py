import ast
import re
from importlib import import_module
from pathlib import Path

import pytest
import yaml

import rlx
from rlx.config import registry

from helpers import REPOSITORY

PAGES = sorted([REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python")], ids=lambda page: page.name
)
def test_the_python_examples_run(page, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {group: {} for group in registry.GROUPS})
    exec("\n".join(blocks(page, "python")), {"__name__": "example"})


@pytest.mark.parametrize(
    "text",
    [text for page in PAGES for text in blocks(page, "yaml")],
    ids=lambda text: text.split()[1],
)
def test_the_experiment_examples_pass_rlx_check(text, cli):
    path = Path(text.split()[1])
    path.parent.mkdir()
    path.write_text(text)
    done = cli("check", f"+experiment={path.stem}", "algo.rollout_steps=16")
    assert done.status == 0, done.err


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_reference_has_every_option_and_root_key():
    rows = dict(
        re.findall(
            r"^\| `([\w.]+)` \| (.*?) \|",
            (REPOSITORY / "docs/configuration.md").read_text(),
            re.MULTILINE,
        )
    )
    for group, options in registry.SHIPPED.items():
        assert re.findall(r"`(\w+)`", rows[group]) == list(options)
    for key, value in rlx.compose().items():
        if key in ("eval", "checkpoint"):
            assert {inner: yaml.safe_load(rows[f"{key}.{inner}"]) for inner in value} == value
        elif key not in (*registry.GROUPS, "suggested"):
            assert yaml.safe_load(rows[key]) == value


@pytest.mark.parametrize("name", registry.SHIPPED["algo"])
def test_shipped_algorithms_import_only_public_names(name):
    source = ast.parse((REPOSITORY / f"rlx/algorithms/{name}.py").read_text())
    for node in ast.walk(source):
        if (
            isinstance(node, ast.ImportFrom)
            and node.module.startswith("rlx")
            and node.module != "rlx.ranges"
        ):
            assert node.module in ("rlx.algorithms", "rlx.networks", "rlx.batch")
            assert {alias.name for alias in node.names} <= set(import_module(node.module).__all__)
