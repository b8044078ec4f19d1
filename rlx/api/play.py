"""`rlx play`: the episodes that `rlx eval` would score, frame by frame."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlx.api.evaluate import trial_of
from rlx.errors import ConfigError
from rlx.evaluation.episodes import Env
from rlx.evaluation.video import FORMATS, AddFrame, frame_rate, rendered, video_file
from rlx.evaluation.window import WindowClosed, window
from rlx.store.checkpoints import Which
from rlx.store.folder import RunFolder
from rlx.util.files import require_writable, writing

RENDER = 'It must take render_mode="rgb_array".'


class Watched(gym.Wrapper[Any, Any, Any, Any]):
    """Calls `look` after each reset and step."""

    def __init__(self, env: Env, look: Callable[[Env], None]) -> None:
        super().__init__(env)
        self._look = look

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        self._look(self.env)
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._look(self.env)
        return result


def play_run(
    run: str | Path,
    overrides: Sequence[str],
    checkpoint: Which,
    trust: bool,
    variant: str | None,
    against: Sequence[str],
    out: Path | None,
    fps: float | None,
) -> dict[str, Any] | None:
    """The `eval` object of what was played, or None if the window was closed before the end."""
    if out is not None:
        _require_video_path(out)
    folder = RunFolder(run)
    trial = trial_of(folder, overrides, checkpoint, trust, variant, against, "play")
    if trial.settings.video or trial.settings.variants:
        raise ConfigError(
            "`rlx play` takes --out FILE for eval.video, and --variant NAME for eval.variants."
        )
    with ExitStack() as stack:
        add_frame: AddFrame | None = None

        def look(env: Env) -> None:
            nonlocal add_frame
            frame = rendered(env, "`rlx play`", RENDER)
            if add_frame is not None:
                add_frame(frame)
            elif out is None:
                title = f"rlx play {folder.path.name}"
                add_frame = stack.enter_context(window(title, frame, fps or frame_rate(env)))
            else:
                with writing(out):
                    out.parent.mkdir(parents=True, exist_ok=True)
                add_frame = stack.enter_context(video_file(out, frame, fps or frame_rate(env)))

        def make_env(_: bool) -> Env:
            try:
                return Watched(trial.envs.own(True), look)
            except ConfigError:  # the trial has already made it without rendering
                raise ConfigError(f"`rlx play` needs an env that renders. {RENDER}") from None

        settings, label = replace(trial.settings, num_envs=1), "Filming" if out else None
        try:
            return trial.envs.play(trial.agent, make_env, settings, trial.seed, label=label)
        except WindowClosed:
            return None


def _require_video_path(out: Path) -> None:
    if out.suffix.lower() not in FORMATS or out.is_dir():
        raise ConfigError(f"--out must name a file that ends in {' or '.join(FORMATS)}: {out}")
    require_writable(out.parent, "Choose another --out.")
