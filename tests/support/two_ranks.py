"""Runs `rlx ARGUMENTS` under torchrun on two nodes, each a network namespace, and kills the second.

Then both resume. It must be started in a network namespace of its own, which is the first node.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import psutil

FIRST, SECOND = "10.77.0.1", "10.77.0.2"

holder = subprocess.Popen(["unshare", "--net", "sleep", "600"])
while Path(f"/proc/{holder.pid}/ns/net").readlink() == Path("/proc/self/ns/net").readlink():
    time.sleep(0.01)
NODES = [[], ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]]


def start(*arguments):
    def torchrun(node):
        layout = ["--nnodes=2", f"--node-rank={node}", f"--master-addr={FIRST}"]
        module = [sys.executable, "-m", "torch.distributed.run", *layout, "-m", "rlx"]
        with Path(f"err_{node}").open("w") as err:
            command = [*NODES[node], "env", f"GLOO_SOCKET_IFNAME=cable{node}", *module, *arguments]
            return psutil.Popen(command, stderr=err)

    return [torchrun(0), torchrun(1)]


try:
    pair = ["cable0", "type", "veth", "peer", "name", "cable1", "netns", str(holder.pid)]
    subprocess.run(["ip", "link", "add", *pair], check=True)
    for node, address in enumerate((FIRST, SECOND)):
        for order in (
            f"addr add {address}/24 dev cable{node}",
            f"link set cable{node} up",
            "link set lo up",
        ):
            subprocess.run([*NODES[node], "ip", *order.split()], check=True)

    first, second = start(*sys.argv[1:], "hydra.run.dir=run")
    while first.poll() is None and not list(Path("run").glob("checkpoints/step_*.pt")):
        time.sleep(0.05)
    family = first.children(recursive=True)
    for process in (*second.children(recursive=True), second):
        process.kill()
    after = {"status": first.wait(), "left": [x.pid for x in family if x.is_running()]}
    after |= {"err": Path("err_0").read_text(), "result": Path("run/result.json").read_text()}
    Path("killed.json").write_text(json.dumps(after))
    sys.exit(max(node.wait() for node in start("resume", "run")))
finally:
    holder.kill()
