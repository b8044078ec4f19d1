"""A run's `env.pkl`: the function that `rlx.build` got, for the commands that come later."""

import os
import re

import cloudpickle

from rlx.envs import function
from rlx.store.folder import RunFolder
from rlx.store.trust import claim, is_own
from rlx.util.files import check_format, write_bytes
from rlx.util.progress import notice

FORMAT, NAME = 1, "env.pkl"
SECRET = re.compile("KEY|TOKEN|SECRET|PASSW", re.IGNORECASE)
SHORTEST_SECRET = 8


def save_function(folder: RunFolder, id: str, own: bool) -> None:
    if (make := function.function_of(id)) is None or (folder.path / NAME).exists():
        return
    lost = "The run cannot keep its env's function, and so cannot be resumed or scored later"
    try:
        content = cloudpickle.dumps({"format": FORMAT, "id": id, "make": make})
    except Exception as error:
        notice(f"{lost}: {error}")
        return
    for name, value in os.environ.items():
        if SECRET.search(name) and len(value) >= SHORTEST_SECRET and os.fsencode(value) in content:
            notice(f"{lost}: it holds the value of {name}. Read the variable inside the function.")
            return
    if own:
        claim(content)
    write_bytes(folder.path / NAME, content)


def load_function(folder: RunFolder, trust: bool) -> None:
    """Unpickling runs code, so a stranger's is left alone. Its policy loads without it."""
    if not (path := folder.path / NAME).exists():
        return
    if is_own(content := path.read_bytes()) or trust:
        try:
            stored = function.unpickled(content)
        except Exception as error:
            notice(f"{path} cannot be opened here ({error!r}).")
            return
        check_format(stored, FORMAT, path)
        function.register(stored["id"], stored["make"])
