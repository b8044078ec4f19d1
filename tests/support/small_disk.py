"""Runs a sweep on disks of several sizes, in kB, and resumes what is left once there is room.

It mounts them, so it needs a mount namespace of its own.
"""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr
from pathlib import Path

from rlx.cli import main

outcomes = []
for size in sys.argv[1].split(","):
    (disk := Path(f"disk_{size}")).mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}k", "tmpfs", disk], check=True)
    with redirect_stderr(io.StringIO()) as err:
        status = main([*sys.argv[2:], f"hydra.sweep.dir={disk}/sweep"])
    subprocess.run(["mount", "-t", "tmpfs", "-o", "remount,size=50m", "tmpfs", disk], check=True)
    resumed = main(["resume", f"{disk}/sweep"]) if any(disk.iterdir()) else None
    outcomes.append({"size": size, "status": status, "err": err.getvalue(), "resumed": resumed})
Path("outcomes.json").write_text(json.dumps(outcomes))
