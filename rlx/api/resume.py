"""`rlx resume`: opening a run to carry it on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlx import device
from rlx.api.build import plan_for
from rlx.config.instantiate import instantiated
from rlx.config.stored import WhichCode, overridden, stored_config
from rlx.config.validate import check_values
from rlx.errors import ConfigError, DataError
from rlx.ranks.place import place_among
from rlx.run.record import refuse_edits
from rlx.run.run import Occasion, Run
from rlx.store.checkpoints import Checkpoints
from rlx.store.folder import RunFolder
from rlx.util.config_keys import RESUME_MAY_CHANGE
from rlx.util.files import locked
from rlx.util.progress import muted, notice


def reopen(
    run: str | Path,
    overrides: Sequence[str],
    trust: bool,
    occasion: Occasion,
    code: WhichCode = "own",
) -> Run:
    folder = RunFolder(run)
    if occasion.from_step is not None:
        Checkpoints(folder.checkpoints).require(occasion.from_step)
    with muted():  # the run itself tells of damaged checkpoints
        refuse_edits(newest := Checkpoints(folder.checkpoints).newest(), folder)
    recorded = stored_config(folder, trust, code)
    config = overridden(recorded, overrides, RESUME_MAY_CHANGE, "resume")
    if config["device"]["name"] == recorded["device"]["name"]:
        fall_back_if_absent(config["device"])
    config = check_values(config)
    _require_same_processes(config["device"]["processes"], newest, folder)
    if place_among(config["device"]["processes"]).rank == 0:
        with locked(folder.path):  # a run that is going is refused before anything heavy is built
            pass
    _require_same_data(config, folder)
    occasion = replace(occasion, resuming=True, own=folder.is_own())
    return Run(plan_for(config, folder.path), folder, occasion)


def _require_same_processes(now: int, newest: dict[str, Any] | None, folder: RunFolder) -> None:
    if newest is not None and now != (then := newest["device"]["processes"]):
        raise ConfigError(
            f"This run's envs and buffer are shared out among device.processes={then}, so it "
            f"cannot resume with {now}. To go on from its weights, start a new run with "
            f"init_from={folder.path} init_parts=all."
        )


def _require_same_data(config: dict[str, Any], folder: RunFolder) -> None:
    """A dataset may have moved, but another dataset makes another run."""
    then = (folder.read_record(folder.system) or {}).get("dataset")
    if not then or (config["dataset"]["name"] == "demo" and config["dataset"]["id"] == then["id"]):
        return
    try:
        now = instantiated(dict, config, ["dataset"])["dataset"].open()
    except DataError as error:
        raise DataError(f"{error} If it has moved, add dataset.id=ITS_FOLDER.") from None
    if now.name != then["id"] and now.content_hash != then["hash"]:
        raise ConfigError(
            f"dataset.id={now.name} has other content than {then['id']}, on which this run has "
            f"trained. To go on with other data, start a new run with init_from={folder.path}."
        )


def fall_back_if_absent(recorded: dict[str, Any]) -> None:
    if recorded["name"] not in device.available():
        notice(
            f"The run's device, {recorded['name']}, is absent here, so it goes on with device=auto."
        )
        recorded["name"] = "auto"
