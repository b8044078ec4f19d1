"""A vision model from Hugging Face or a folder. Its config and weights are read, never code."""

import copy
import hashlib
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rlx.errors import ConfigError, DataError, install_hint
from rlx.util.files import read_json
from rlx.util.progress import log

PREPROCESSING = "preprocessor_config.json"


class Backbone(nn.Module):
    """Maps normalised images (rows, 3, height, width) to a vector each. It stays in eval mode."""

    def __init__(self, model: nn.Module, has_pooler: bool) -> None:
        super().__init__()
        self.model, self.has_pooler = model.eval(), has_pooler

    def train(self, mode: bool = True) -> "Backbone":
        return super().train(False)

    def forward(self, images: Tensor) -> Tensor:
        output = self.model(pixel_values=images)
        pooled: Tensor | None = output.get("pooler_output") if self.has_pooler else None
        if pooled is None:  # the mean of its maps, or its class token
            hidden = output["last_hidden_state"]
            pooled = hidden.mean((2, 3)) if hidden.ndim == 4 else hidden[:, 0]
        return pooled.flatten(1)


class VisionModel:
    """Every frozen encoder of a process has the same one, and so does a copy of such an encoder."""

    def __init__(self, name: str, revision: str | None) -> None:
        import transformers

        folder = _folder(name, revision)
        self.revision = None if Path(name).is_dir() else folder.name
        transformers.logging.set_verbosity_error()  # it lists the classifier's weights as unused
        transformers.logging.disable_progress_bar()
        model, loaded = transformers.AutoModel.from_pretrained(
            name,
            revision=self.revision,
            trust_remote_code=False,
            attn_implementation="eager",  # a config may name a kernel on the hub
            dtype=torch.float32,
            output_loading_info=True,
        )
        # What a file lacks is drawn at random. A classifier's file often lacks the pooler.
        if lacking := [key for key in loaded["missing_keys"] if "pooler" not in key]:
            raise ConfigError(f"network.model={name} has no weights for {min(lacking)}.")
        if has_no_pooler := bool(loaded["missing_keys"]):
            model.pooler = None
        backbone = Backbone(getattr(model, "vision_model", model), not has_no_pooler)
        self.on_device = {torch.device("cpu"): backbone.requires_grad_(False)}

        settings = read_json(folder / PREPROCESSING)
        normalizes = settings.get("do_normalize", True) and "image_mean" in settings
        self.mean: Any
        self.std: Any
        self.mean, self.std = (
            (settings["image_mean"], settings["image_std"]) if normalizes else (0, 1)
        )
        self.scale = (
            255 * settings.get("rescale_factor", 1 / 255)
            if settings.get("do_rescale", True)
            else 255
        )
        self.sides = _sides(settings)
        digest = hashlib.sha256(repr([self.mean, self.std, self.scale, self.sides]).encode())
        for weight in backbone.state_dict().values():
            digest.update(weight.contiguous().numpy().data)
        self.hash = digest.hexdigest()[:16]

    def __deepcopy__(self, memo: Any) -> "VisionModel":
        return self

    def backbone(self, device: torch.device) -> Backbone:
        if device not in self.on_device:
            self.on_device[device] = copy.deepcopy(self.backbone(torch.device("cpu"))).to(device)
        return self.on_device[device]


def vision_model(name: str, revision: str | None) -> VisionModel:
    if find_spec("transformers") is None:
        raise ConfigError(
            f"network.image=pretrained needs transformers. {install_hint('transformers')}"
        )
    written = tuple(file.stat().st_mtime_ns for file in sorted(Path(name).glob("*")))
    try:
        return _loaded(name, revision, written)
    except (ConfigError, DataError):
        raise
    except Exception as error:
        log.info("The model could not be loaded:", exc_info=True)
        reason = str(error).strip().partition("\n")[0]
        raise ConfigError(
            f"network.model={name} cannot be loaded ({type(error).__name__}: {reason}). Name a "
            "vision model on Hugging Face, such as microsoft/resnet-18, or a folder with its "
            f"config.json, {PREPROCESSING} and weights. It must need no code of its own."
        ) from None


@lru_cache(maxsize=2)
def _loaded(name: str, revision: str | None, written: tuple[int, ...]) -> VisionModel:
    """A folder's files may have been `written` again since."""
    with torch.random.fork_rng([]):  # so that it does not matter whether this is the first time
        return VisionModel(name, revision)


def _folder(name: str, revision: str | None) -> Path:
    """In the hub's cache, a folder is named after its commit."""
    from huggingface_hub import hf_hub_download

    if Path(name).is_dir():
        return Path(name)
    return Path(hf_hub_download(name, PREPROCESSING, revision=revision)).parent


def _sides(settings: dict[str, Any]) -> tuple[int, int]:
    """Of what the model finally sees."""
    crops = settings.get("do_center_crop", True) and settings.get("crop_size")
    match crops or settings.get("size"):
        case {"height": int(height), "width": int(width)}:
            return height, width
        case {"shortest_edge": int(side)} | int(side):
            return side, side
    raise ValueError(f"{PREPROCESSING} gives no size")
