"""What earlier releases stored, brought up to date as it is read."""

import copy
import io
import zipfile
from typing import Any

import numpy as np
import yaml

from rlx.util.config_keys import Setting, flat
from rlx.util.metric_names import SCORE, direction_of

# The root keys that came later, with the values that keep a stored run's behaviour.
DEFAULTS: dict[str, Any] = {
    "optimizer": {"name": "adam", "betas": [0.9, 0.999], "eps": None, "weight_decay": 0.0},
    "tasks": {"name": "none"},
    "continual": {"name": "none"},
    "augment": {"name": "none"},
    "agents": {"share": "auto", "label": False, "critic": "own", "game": "auto"},
    "opponents": {"name": "none", "runs": []},
    "addons": {},
    "stop": {"metric": SCORE} | dict.fromkeys(("above", "below", "patience", "best_is", "minutes")),
    "variants": {},
    "secrets": {},
    "label": None,
    "jobs_per_gpu": None,
    "init_checkpoint": "last",
    "init_parts": "policy",
    "init_warmup": "policy",
    "teacher": None,
}
SECTIONS: dict[str, dict[str, Any]] = {
    "eval": {
        "epsilon": 0.0,
        "stochastic": False,
        "variants": [],
        "offline": False,
        "offline_steps": 10_000,
        "offline_gamma": None,
    },
    "checkpoint": {"best_by": None, "best_is": None},
}
NATURE_CNN = {"image": "nature", "share_encoder": False} | dict.fromkeys(
    ("model", "model_size", "model_lr", "model_revision", "model_hash")
)
OWN_VIEW = {"action_repeat": 1, "pixels": None, "keep_state": False}
# By group and option, where None is every option: the values that keep a stored run's behaviour.
AS_IT_RAN: dict[tuple[str, str | None], dict[str, Any]] = {
    ("device", None): {"fastpath": True, "processes": 1, "timeout": 600},
    ("network", "auto"): {"layer_norm": False, "grid_channels": [], **NATURE_CNN},
    ("network", "gru"): {
        "layer_norm": False,
        "grid_channels": [],
        "hidden_after": [],
        **NATURE_CNN,
    },
    ("network", "lstm"): NATURE_CNN,
    ("wrapper", None): {"key_order": None},
    ("env", "gym"): {"layout_seed": None, "info_keys": [], "set": {}, **OWN_VIEW},
    ("env", "atari"): {"fire_reset": False, "snapshot_reset": False, "info_keys": [], "set": {}},
    ("env", "dataset"): {
        "layout_seed": None,
        "noop_unit": "frame",
        "fire_reset": False,
        "clip_rewards": False,
        "info_keys": [],
        "set": {},
        **OWN_VIEW,
    },
    ("spec", "infer"): {"action_mask": None, "privileged": []},
    ("spec", "declared"): {"action_mask": None, "privileged": []},
    ("algo", "bc"): {"chunk": 1} | dict.fromkeys(("execute", "relative_to", "relative_indices")),
    ("algo", "ppo"): {"sequence_length": 16},
    ("algo", "iql"): {"warmup_steps": 1000},
    ("algo", "sac"): {
        "critics": 2,
        "target_critics": 2,
        "critic_steps": 1,
        "critic_layer_norm": False,
        "critic_dropout": 0.0,
        "actor_value": "min",
    },
    ("tasks", "mixture"): {"turn_steps": None},
    ("batch", "transitions"): {"offline_share": None},
    ("batch", "nstep"): {"offline_share": None},
}


def with_later_keys(config: dict[str, Any]) -> dict[str, Any]:
    """Whatever is not a well-formed group is left for validation to name."""
    config = config.copy()
    for key, default in DEFAULTS.items():
        config.setdefault(key, copy.deepcopy(default))
    for section, added in SECTIONS.items():
        if isinstance(config.get(section), dict):
            config[section] = _filled(config[section], added)
    return config


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    config = with_later_keys(stored)
    if stored.get("init_from") and "init_warmup" not in stored:
        config["init_warmup"] = "random"
    if isinstance(env := config.get("env"), dict) and "fire_reset" not in env:
        config["env"] = _atari_as_it_ran(env, config)
    if isinstance(env := config.get("env"), dict) and "vector" in env:
        each_its_own = env.get("num_envs") if env["vector"] == "async" else 1
        config["env"] = _filled(env, {"workers": each_its_own, "timeout": None})
    match config.get("checkpoint"):
        case {"best_by": str(metric), "best_is": None} if not direction_of(metric):
            is_low = "loss" in metric or "error" in metric
            config["checkpoint"]["best_is"] = "lowest" if is_low else "highest"
    for (group, option), added in AS_IT_RAN.items():
        if isinstance(node := config.get(group), dict) and option in (None, node.get("name")):
            config[group] = _filled(node, added)
    return config


def later_keys_of(setting: Setting) -> set[str]:
    """The keys that came later, for a config that is given by its dotted keys."""
    groups = {key.partition(".")[0] for key in setting if "." in key} - DEFAULTS.keys()
    bare = {group: {"name": setting.get(f"{group}.name")} for group in groups}
    return {
        *flat(migrated(bare)).keys() - flat(bare).keys(),
        "env.workers",
        "env.timeout",
        "suggested.clip_rewards",
        "suggested.layer_norm",
        "suggested.betas",
    }


def _filled(node: dict[str, Any], added: dict[str, Any]) -> dict[str, Any]:
    return node | {key: copy.copy(value) for key, value in added.items() if key not in node}


def _atari_as_it_ran(env: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """Its time limit counted frames, and a dataset had its rewards and lives as recorded."""
    match env.get("frame_skip", env.get("pooled_frames")), env.get("kwargs"):
        case int(frames), {"max_episode_steps": int(limit) | float(limit)} if 0 < frames < limit:
            env = env | {"kwargs": env["kwargs"] | {"max_episode_steps": int(-(-limit // frames))}}
    match env, config:
        case {"name": "atari"}, {"dataset": {"id": _}, "algo": dict(algo)}:
            if not algo.keys() & {"rollout_steps", "warmup_steps"}:  # it does not learn by acting
                env = env | {"clip_rewards": False, "life_loss": False}
    return env


def respelled(setting: Setting) -> Setting:
    """An unresolved config, with the interpolations of the shipped files as they are now."""
    gamma = "${oc.select:algo.gamma,0.99}"
    return {k: f"${{rlx.last:{gamma}}}" if v == gamma else v for k, v in setting.items()}


def upgraded_checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    """In format 1, the sampler, the store, the metrics and the add-ons were no parts."""
    if state["format"] > 1:
        return state
    state = {"tricks": {"used": [], "failed": []}, "unsaved": [], "config": None} | state
    old, step = state["experience"], state["step"]
    state["device"] = migrated({"device": state["device"]})["device"]
    state["sampler"] = old.pop("priorities", {})
    size, checksum = state["metrics_size"], state.get("metrics_checksum")
    state["metrics"] = {"step": step, "size": size, "checksum": checksum}
    state["experience"] = {"stage": [0, 0, 0], "returns": np.zeros((0, 2)), **old}
    state["experience"] |= {"store": old, "step": step}
    counters, pieces = state.pop("buffer", None), state.pop("pieces")
    state["buffers"] = (
        [{"counters": {"cleared_at": 0} | counters, "pieces": pieces}] if counters else []
    )
    if "envs" in old:
        _upgrade_envs(old["envs"])
    state["media"], state["stopping"], state["addons"] = {}, None, {}
    if tasks := state.get("tasks"):
        state["addons"]["continual"] = {"module": tasks.pop("method"), "rng": tasks.pop("rng")}
    algorithm = state["algorithm"]
    if (
        "memory" in algorithm
        and yaml.safe_load(state["config"] or "algo: {}")["algo"].get("name") == "ppo"
    ):
        names = "carry.now_memory", "carry.now_value_memory"
        algorithm.update(zip(names, algorithm.pop("memory").unbind(1), strict=False))
    return state


def _upgrade_envs(envs: dict[str, Any]) -> None:
    players = envs.get("players", [])
    for player in players:
        player.setdefault("turn", 0)
        for episode in player.get("members", [player]):
            episode.update({"watching": [], "began_at": 0, "attributes": None} | episode)
    if info := envs.setdefault("info", None):
        # No highest or lowest value was kept, and no episode waited for another task.
        info["sums"] = np.pad(info["sums"], [(0, 5 - len(info["sums"])), (0, 0), (0, 0)])
        playing = [player.get("playing", 0) for player in players] or [0] * info["sums"].shape[1]
        info.setdefault("turns", [np.array(playing), {}])


def upgraded_start(start: dict[str, Any]) -> dict[str, Any]:
    """A run's `initial.pt`."""
    return {"normalization": None, "others": {}} | start


def is_whole_without_seal(content: bytes) -> bool:
    """The first release's tensor files have only the checksum of each record."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        # torch reads nothing from a record that is marked as a folder.
        is_folder = any(record.external_attr & 0x10 for record in archive.infolist())
        return archive.testzip() is None and not is_folder
