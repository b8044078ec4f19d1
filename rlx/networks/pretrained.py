"""`network.image=pretrained`: a vision model on each frame, frozen or fine-tuned."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlx.errors import ConfigError
from rlx.networks.encoders import KEPT_AS_GIVEN, Encoder
from rlx.networks.images import Layout
from rlx.networks.vision_model import VisionModel
from rlx.spec import Spec, Unbounded, tree
from rlx.spec.composite import map_specs
from rlx.spec.leaves import TensorSpec

FRAMES_AT_ONCE = 32


class Pretrained(Encoder):
    """It joins the features of a stack's frames. It also takes those features, and passes them on.

    A frozen model is no submodule, so no checkpoint, target network or optimiser holds it.
    """

    has_modes = False
    mean: Tensor
    std: Tensor

    def __init__(
        self, leaf: TensorSpec, model: VisionModel, side: int | None, lr: float | None
    ) -> None:
        super().__init__()
        self.layout, self.model, self.dtype = Layout(leaf), model, leaf.dtype
        self.sides = (side, side) if side else model.sides
        self.darkest, self.brightest = float(leaf.lowest.min()), float(leaf.highest.max())
        if not np.isfinite(self.brightest - self.darkest):
            raise ConfigError(
                f"network.image=pretrained must know black and white, but the image is {leaf!r}. "
                "Give its Box bounds."
            )
        for name, values in {"mean": model.mean, "std": model.std}.items():
            self.register_buffer(
                name, torch.tensor(values).float().view(-1, 1, 1), persistent=False
            )
        self.backbone = None
        if lr is not None:
            self.backbone = copy.deepcopy(model.backbone(torch.device("cpu"))).requires_grad_()
            KEPT_AS_GIVEN.update(self.backbone.modules())
            for weight in self.backbone.parameters():
                vars(weight)["lr"] = lr
        self.size = self.layout.depth // self.layout.colors * self._features_of_a_frame()

    def forward(self, value: Tensor) -> Tensor:
        shape = self.layout.shape
        if value.dtype != self.dtype or value.shape[-len(shape) :] != shape:
            return value if value.shape[-1] == self.size else value.flatten(-2)  # a stack's
        planes = self.layout.planes(value)
        frames = planes.reshape(-1, self.layout.colors, *planes.shape[2:])
        frames = (frames.float() - self.darkest) * (
            self.model.scale / (self.brightest - self.darkest)
        )
        features = self._encoded(frames.expand(-1, 3, -1, -1))
        return features.reshape(*self.layout.batch_of(value), self.size)

    def _encoded(self, frames: Tensor) -> Tensor:
        if frames.shape[2:] != self.sides:
            shrinks = frames.shape[2] > self.sides[0] or frames.shape[3] > self.sides[1]
            frames = functional.interpolate(frames, self.sides, mode="bilinear", antialias=shrinks)
        backbone = (
            self.model.on_device[self.mean.device] if self.backbone is None else self.backbone
        )
        images = ((frames - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        features: Tensor = backbone(images)
        return features.float()

    @torch.no_grad()
    def _features_of_a_frame(self) -> int:
        try:
            return self._encoded(torch.zeros(1, 3, *self.sides)).shape[1]
        except Exception as error:
            raise ConfigError(
                f"network.model cannot take an image of {self.sides[0]}x{self.sides[1]} ({error}). "
                "Use network.model_size=null, and a model that takes images alone."
            ) from None

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Every move to a device comes through here."""
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if self.backbone is None:
            self.model.backbone(self.mean.device)
        return self


class PretrainedFeatures:
    """`encoders` are for single frames, by the path of their leaf."""

    def __init__(
        self, frame: Spec, encoders: Mapping[tree.Path, Pretrained], device: torch.device
    ) -> None:
        self._encoders, self._device = {p: x.to(device) for p, x in encoders.items()}, device
        self.paths: Sequence[tree.Path] = list(encoders)
        self.identity: list[Any] = [[x.model.hash, x.sides] for x in encoders.values()]
        self.spec: Spec = map_specs(
            frame, lambda path, leaf: Unbounded(encoders[path].size) if path in encoders else leaf
        )

    @torch.no_grad()
    def __call__(self, path: tree.Path, frames: tree.Array) -> tree.Array:
        parts = torch.tensor(frames).split(FRAMES_AT_ONCE)
        encoded = [self._encoders[path](part.to(self._device)) for part in parts]
        return torch.cat(encoded).numpy(force=True)
