"""Runs `rlx ARGUMENTS` on a Ray cluster of two nodes, and kills one that is running a job.

Before that it tries a folder that the driver alone sees, and keeps the answer in `unshared.json`.
It must be started in a network namespace of its own.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
from ray.cluster_utils import Cluster

# The nodes start without the driver's variables, as those of a real cluster do.
variables = os.environ.copy()
for name in [name for name in os.environ if name.startswith(("MINARI_", "RLX_"))]:
    del os.environ[name]
sizes = {"num_cpus": 1, "object_store_memory": 80_000_000}
cluster = Cluster(initialize_head=True, head_node_args=sizes | {"include_dashboard": False})
try:
    raylet = psutil.Process(cluster.add_node(**sizes).all_processes["raylet"][0].process.pid)
    address = f"hydra.launcher.ray.init.address={cluster.address}"
    command = [sys.executable, "-m", "rlx", *sys.argv[1:], address]
    Path("local").mkdir()
    mounting = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none local && exec "$@"', "sh"]
    unshared = [*mounting, *command, "hydra.sweep.dir=local/sweep"]
    refused = subprocess.run(unshared, env=variables, capture_output=True, text=True)
    Path("unshared.json").write_text(json.dumps([refused.returncode, refused.stderr]))

    driver = subprocess.Popen([*command, "hydra.sweep.dir=sweep"], env=variables)
    while driver.poll() is None and len({x.parent for x in Path().glob("sweep/*/*/step_*.pt")}) < 2:
        time.sleep(0.1)
    family = [raylet, *raylet.children(recursive=True)]
    Path("killed.json").write_text(json.dumps([each.cmdline() for each in family]))
    for process in family:
        process.kill()
    sys.exit(driver.wait())
finally:
    cluster.shutdown()
