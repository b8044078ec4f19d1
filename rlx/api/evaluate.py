"""`rlx eval`: scoring a saved policy."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rlx.api.load import Which, env_factory, evaluation_env, saved_agent
from rlx.config.instantiate import instantiated
from rlx.config.stored import overridden, stored_config
from rlx.config.validate import check_values
from rlx.errors import ConfigError
from rlx.evaluation.episodes import evaluate
from rlx.store.folder import RunFolder
from rlx.util.files import require_writable

EVAL_MAY_CHANGE = ("eval", "seed", "env")


def evaluate_run(
    run: str | Path, overrides: Sequence[str], checkpoint: Which, trust: bool
) -> tuple[dict[str, Any], Path | None]:
    """The `eval` object of a saved policy, and the video if one was asked for."""
    folder = RunFolder(run)
    config = stored_config(folder, trust)
    training_seed = config["seed"]
    # A run may have trained without evaluation, and its own video is there already.
    config["eval"] |= {"video": False, "episodes": config["eval"]["episodes"] or 10}
    config = check_values(overridden(config, overrides, EVAL_MAY_CHANGE, "eval"), groups=())
    if config["eval"]["episodes"] == 0:
        raise ConfigError("`rlx eval` needs eval.episodes of at least 1.")
    agent, step = saved_agent(folder, config, checkpoint, deterministic=True)
    make_env = partial(evaluation_env, env_factory(config, training_seed))
    with make_env(False) as env:
        agent.require_fit(env)
    settings = instantiated(dict, config, ["eval"])["eval"]
    video = folder.videos / f"step_{step}_seed_{config['seed']}.mp4" if settings.video else None
    if video is not None:
        require_writable(folder.videos, "Leave eval.video out, or copy the run.")
    result = evaluate(agent, make_env, settings, config["seed"], label="Evaluating", video=video)
    return result, video
