import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from helpers import REPOSITORY, SMALL, offline, record, result


@pytest.mark.slow
def test_the_wheel_runs_a_shipped_experiment_outside_the_checkout():
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()]
    subprocess.run(build, cwd=REPOSITORY, check=True)
    zipfile.ZipFile(next(Path().glob("*.whl"))).extractall("site")

    setting = ["+experiment=atari_bc", *SMALL, *offline(record("ALE/Pong-v5", 2, 20)), "steps=2"]
    code = "import sys, rlx.cli; assert '/site/rlx/' in rlx.__file__; sys.exit(rlx.cli.main())"
    environment = os.environ | {"PYTHONPATH": str(Path("site").absolute())}
    subprocess.run(
        [sys.executable, "-c", code, *setting, "hydra.run.dir=run"], env=environment, check=True
    )
    assert result("run")["eval"]["lengths"] == [30]
