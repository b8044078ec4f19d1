"""`rlx resume`: opening a run to carry it on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlx import device
from rlx.api.build import plan_for
from rlx.config.stored import RESUME_MAY_CHANGE, overridden, stored_config
from rlx.config.validate import check_values
from rlx.run.run import Run
from rlx.store.folder import RunFolder
from rlx.util.files import locked
from rlx.util.progress import notice


def reopen(run: str | Path, overrides: Sequence[str], trust: bool) -> Run:
    folder = RunFolder(run)
    recorded = stored_config(folder, trust)
    with locked(folder.path):  # a run that is still going is refused before anything heavy is built
        config = overridden(recorded, overrides, RESUME_MAY_CHANGE, "resume")
    if config["device"]["name"] == recorded["device"]["name"]:
        fall_back_if_absent(config["device"])
    plan = plan_for(check_values(config), folder.path)
    return Run(plan, folder, resuming=True, own=folder.is_own())


def fall_back_if_absent(recorded: dict[str, Any]) -> None:
    if recorded["name"] not in device.available():
        notice(
            f"The run's device, {recorded['name']}, is absent here, so it goes on with device=auto."
        )
        recorded["name"] = "auto"
