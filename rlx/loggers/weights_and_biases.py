"""Logging to Weights & Biases."""

import os
import secrets
import shlex
from pathlib import Path
from typing import Any, Literal

import wandb

from rlx.errors import ConfigError
from rlx.files import write_text
from rlx.loggers.logger import Logger
from rlx.progress import notice

Mode = Literal["online", "offline", "disabled"]
CONNECT_SECONDS = 10
MODES: dict[str, Mode] = {"offline": "offline", "dryrun": "offline", "disabled": "disabled"}


class WeightsAndBiases(Logger):
    """Online if the user is logged in, and otherwise offline. It never prompts."""

    def __init__(
        self,
        project: str = "rlx",
        entity: str | None = None,
        tags: list[str] | None = None,
        mode: Literal["auto", "offline"] = "auto",
    ) -> None:
        if long := [tag for tag in tags or () if not 1 <= len(tag) <= 64]:
            raise ConfigError(f"logger.tags has {long[0]!r}, but a tag has 1 to 64 characters.")
        if odd := set(project) & set("/\\#?%:"):
            raise ConfigError(f"logger.project={project} must not hold {''.join(sorted(odd))}")
        self.project, self.entity, self.tags, self.mode = project, entity, tags, mode
        self._run: Any = None

    def start(self, folder: Path, config: dict[str, Any], system: dict[str, Any]) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_SILENT", "true")
        mode = self._mode()
        try:
            self._run = self._open(mode, folder, config | {"system": system})
        except wandb.Error as error:
            if mode != "online":
                raise
            notice(f"W&B cannot be used online ({str(error).splitlines()[0]}).")
            self._run = self._open("offline", folder, config | {"system": system})
        # Rows carry their own step: after a resume it may go back, and W&B would drop such rows.
        self._run.define_metric("*", step_metric="step")
        if self._run.offline:
            place = shlex.quote(str(Path(self._run.dir).parent))
            notice(f"W&B is offline. To upload this run later: wandb sync {place}")
        elif mode == "online":
            notice(f"W&B: {self._run.url}")

    def log(self, row: dict[str, Any]) -> None:
        self._run.log(row)

    def finish(self, result: dict[str, Any], video: Path | None) -> None:
        if self._run is None:
            return
        run, self._run = self._run, None
        if video is not None:
            run.log({"step": result["steps"], "eval/video": wandb.Video(str(video), format="mp4")})
        run.summary.update({name: value for name, value in result.items() if name != "format"})
        run.finish(exit_code=0 if result["status"] == "finished" else 1)

    def _mode(self) -> Mode:
        if (asked := wandb.setup().settings.mode) in MODES:
            return MODES[asked]
        if self.mode == "offline":
            return "offline"
        try:
            logged_in = wandb.run is not None or wandb.login(prompt=False, verify=False)
        except wandb.Error as error:
            notice(f"W&B's login is not valid ({str(error).splitlines()[0]}).")
            return "offline"
        return "online" if logged_in else "offline"

    def _open(self, mode: Mode, folder: Path, config: dict[str, Any]) -> Any:
        identity = folder / "wandb" / "run_id"
        if not identity.exists():
            identity.parent.mkdir(exist_ok=True)
            write_text(identity, secrets.token_hex(6))
        return wandb.init(
            mode=mode,
            project=self.project,
            entity=self.entity,
            tags=self.tags,
            name=folder.name,
            id=identity.read_text(),
            resume="allow" if mode == "online" else None,
            dir=folder,
            config=config,
            reinit="create_new",
            save_code=False,
            settings=wandb.Settings(console="off", silent=True, init_timeout=CONNECT_SECONDS),
        )
