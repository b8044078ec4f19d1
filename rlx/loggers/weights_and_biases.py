"""Logging to Weights & Biases. Whatever becomes of its server, the run goes on."""

import os
import secrets
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import PIL.Image
import wandb

from rlx.errors import ConfigError
from rlx.learner.media import Histogram, Image, Media
from rlx.loggers.logger import Logger, Opening
from rlx.ranges import Positive
from rlx.util.config_keys import typed
from rlx.util.files import check_format, read_json, write_json
from rlx.util.progress import log, notice

Mode = Literal["online", "offline", "disabled"]
FORMAT = 1
CONNECT_SECONDS = 10
LONGEST_NAME, LONGEST_LABEL = 128, 100
MODES: dict[str, Mode] = {"offline": "offline", "dryrun": "offline", "disabled": "disabled"}


class WeightsAndBiases(Logger):
    """Online if the user is logged in, and otherwise offline. It never prompts."""

    def __init__(
        self,
        project: str = "rlx",
        entity: str | None = None,
        tags: list[str] | None = None,
        group: str | None = None,
        run_name: str | None = None,
        mode: Literal["auto", "offline"] = "auto",
        finish_seconds: Positive = 30,
    ) -> None:
        if long := [tag for tag in tags or () if not 1 <= len(tag) <= 64]:
            raise ConfigError(f"logger.tags has {long[0]!r}, but a tag has 1 to 64 characters.")
        names = {"project": project, "entity": entity, "group": group, "run_name": run_name}
        for key, name in names.items():
            if len(name or "") > LONGEST_NAME:
                raise ConfigError(f"logger.{key} is longer than W&B's {LONGEST_NAME} characters.")
        if odd := set(project) & set("/\\#?%:"):
            raise ConfigError(f"logger.project={project} must not hold {''.join(sorted(odd))}")
        self.project, self.entity, self.tags, self.mode = project, entity, tags, mode
        self.group, self.run_name, self.finish_seconds = group, run_name, finish_seconds
        self._run: Any = None

    def start(self, run: Opening) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_SILENT", "true")
        self._folder, mode = run.folder, self._mode()
        try:
            self._run = self._open(mode, run)
        except wandb.Error as error:
            if mode != "online":
                raise
            notice(f"W&B cannot be used online ({_first_line(error)}).")
            # The client's service still holds the run's id, and would refuse it a second time.
            wandb.setup().assert_service().inform_finish(_identity(run)["id"])
            self._run = self._open("offline", run)
        # Rows carry their own step: after a resume it may go back, and W&B would drop such rows.
        self._run.define_metric("*", step_metric="step")
        if self._run.offline:  # each resume has a folder of its own, and syncing joins them
            places = [*map(str, sorted(run.folder.glob("wandb/offline-run-*")))]
        else:
            places = ["--no-skip-online", str(Path(self._run.dir).parent)]
        self._sync = shlex.join(["wandb", "sync", *places])
        if self._run.offline:
            notice(f"W&B is offline. To upload this run later: {self._sync}")
        elif mode == "online":
            notice(f"W&B: {self._run.url}")

    def log(self, row: dict[str, Any]) -> None:
        if self._run is not None and not _survived(self._run.log, row, mend=self._sync):
            self._run = None

    def log_media(self, step: int, name: str, media: Media) -> None:
        if isinstance(media, Image):
            self.log({"step": step, name: wandb.Image(PIL.Image.fromarray(media.pixels()))})
        elif isinstance(media, Histogram):
            self.log({"step": step, name: wandb.Histogram(np_histogram=media.counts_and_edges())})

    def finish(self, result: dict[str, Any], video: Path | None, policy: list[Path]) -> None:
        if self._run is None:
            return
        run, self._run = self._run, None
        _survived(_sum_up, run, result, video, mend=self._sync)
        if policy and not run.disabled:
            copies = self._folder / "wandb" / f"policy_{result['steps']}"
            name = f"policy-{run.id}"
            mend = f"wandb artifact put --type model --name {run.project}/{name} "
            arguments = run, name, policy, copies
            _survived(self._attach, *arguments, mend=mend + shlex.quote(str(copies)))
        _survived(run.finish, int(result["status"] != "finished"), mend=self._sync)

    def _attach(self, run: Any, name: str, files: list[Path], copies: Path) -> None:
        """Copies, which a later sync still finds after a resume has replaced the originals."""
        for path in files:
            copy = copies / path.relative_to(self._folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        artifact = wandb.Artifact(name, type="model")
        artifact.add_dir(str(copies), skip_cache=True, policy="immutable")
        run.log_artifact(artifact)

    def _mode(self) -> Mode:
        if (asked := wandb.setup().settings.mode) in MODES:
            return MODES[asked]
        if self.mode == "offline":
            return "offline"
        try:
            logged_in = wandb.run is not None or wandb.login(prompt=False, verify=False)
        except wandb.Error as error:
            notice(f"W&B's login is not valid ({_first_line(error)}).")
            return "offline"
        return "online" if logged_in else "offline"

    def _open(self, mode: Mode, run: Opening) -> Any:
        identity = _identity(run)
        return wandb.init(
            mode=mode,
            project=self.project,
            entity=self.entity,
            tags=self.tags,
            id=identity["id"],
            name=self.run_name or identity["name"],
            group=self.group or identity["group"],
            resume="allow",  # offline too, or syncing a resume would overwrite the earlier rows
            dir=run.folder,
            config=run.config | {"system": run.system},
            reinit="create_new",
            save_code=False,
            settings=wandb.Settings(
                console="off",
                silent=True,
                init_timeout=CONNECT_SECONDS,
                finish_timeout=self.finish_seconds,
                finish_timeout_raises=True,
            ),
        )


def _sum_up(run: Any, result: dict[str, Any], video: Path | None) -> None:
    if video is not None:
        run.log({"step": result["steps"], "eval/video": wandb.Video(str(video), format="mp4")})
    run.summary.update({name: value for name, value in result.items() if name != "format"})


def _survived(function: Callable[..., Any], *arguments: Any, mend: str) -> bool:
    try:
        function(*arguments)
    except Exception as error:
        log.info("W&B's error:", exc_info=True)
        notice(f"W&B did not get all of this run ({_first_line(error)}). Try later: {mend}")
        return False
    return True


def _identity(run: Opening) -> dict[str, Any]:
    """Made once, so that a resume carries on the same W&B run, in the same group."""
    path, config = run.folder / "wandb" / "run.json", run.config
    if not path.exists():
        task = config["dataset"].get("id") or config["env"].get("id")
        label = (run.label or f"{config['algo']['name']} {typed(task)}")[:LONGEST_LABEL]
        names = {
            "name": f"{label} seed={config['seed']}",
            "group": f"{label} ({run.setting})",
        }
        path.parent.mkdir(exist_ok=True)
        write_json(path, {"format": FORMAT, "id": secrets.token_hex(6), **names})
    check_format(identity := read_json(path), FORMAT, path)
    return identity


def _first_line(error: Exception) -> str:
    return (str(error) or type(error).__name__).splitlines()[0].rstrip(".")
