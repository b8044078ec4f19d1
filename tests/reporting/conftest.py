import json
import shutil
from pathlib import Path

import pytest
import yaml

from helpers import ALGOS, result, train


def rising(score):
    return [{"step": 24 * n, "eval/return_mean": score * n / 2, "x": -score} for n in (1, 2)]


@pytest.fixture(scope="session")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real") / "run"
    return train(*ALGOS["ppo"], "steps=48", "eval.every=24", "eval.video=true", folder=folder)


@pytest.fixture
def runs(real):
    """Copies a real run's record, with other scores and keys. `curve` gives a score's metrics."""

    def write(scores, status="finished", code="a", first_seed=0, curve=None, **keys):
        for seed, score in enumerate(scores, first_seed):
            folder = Path("runs", f"{len(list(Path().glob('runs/*'))):03}")
            shutil.copytree(real, folder, ignore=shutil.ignore_patterns("checkpoints"))
            config = yaml.safe_load((real / "config.yaml").read_text()) | {"seed": seed}
            for key, value in keys.items():
                group, _, name = key.partition("_")
                config[group] = config[group] | {name: value} if name else value
            (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
            outcome = result(real) | {"status": status, "eval": {"return_mean": score}}
            (folder / "result.json").write_text(json.dumps(outcome))
            (folder / "system.json").write_text(json.dumps({"format": 1, "code": code}))
            rows = (curve or rising)(score)
            (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return folder

    return write


@pytest.fixture
def report(cli):
    def run(*arguments):
        done = cli("report", "runs", "--json", "--out", "out", *arguments)
        assert done.status == 0, done.err
        return json.loads(done.out)

    return run
