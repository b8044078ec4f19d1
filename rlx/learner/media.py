"""What an update may log beside its scalars. Nothing is worked out until a row is written."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rlx.errors import DataError

BINS = 64
CHANNELS = (1, 3, 4)


class Media:
    def __init__(self, values: Any) -> None:
        # A copy, since a weight moves on, and NumPy takes any strides.
        tensor = values if torch.is_tensor(values) else torch.from_numpy(np.array(values))
        self.values = tensor.detach().clone()

    def numbers(self) -> NDArray[np.float64]:
        return self.values.cpu().double().numpy()


class Histogram(Media):
    """Of a tensor or array of any shape. Values that are not finite are left out."""

    def counts_and_edges(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        finite = (numbers := self.numbers())[np.isfinite(numbers)]
        low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
        room = 0.0 if low < high else max(abs(low), 1) / 2
        return np.histogram(finite, np.linspace(low - room, high + room, BINS + 1))


class Image(Media):
    """(height, width), or with 1, 3 or 4 channels last or first.

    Bytes, and numbers from 0 to 1, are shown as they are. Others are stretched over their range.
    """

    def __init__(self, values: Any) -> None:
        super().__init__(values)
        shape = tuple(self.values.shape)
        if len(shape) == 2:
            self.values = self.values[..., None]
        elif len(shape) == 3 and shape[2] not in CHANNELS:
            self.values = self.values.permute(1, 2, 0)
        if self.values.ndim != 3 or self.values.shape[2] not in CHANNELS or 0 in shape:
            raise DataError(
                f"rlx.Image takes one picture, (height, width) or with 1, 3 or 4 channels first or "
                f"last, but this has the shape {shape}."
            )

    def pixels(self) -> NDArray[np.uint8]:
        """(height, width, 3 or 4)."""
        numbers = self.numbers()
        if self.values.dtype != torch.uint8:
            finite = numbers[np.isfinite(numbers)]
            low, high = finite.min(initial=np.inf), finite.max(initial=-np.inf)
            if low < 0 or high > 1:
                numbers = (numbers - low) / ((high - low) or 1)
            numbers = np.rint(255 * np.nan_to_num(numbers).clip(0, 1))
        return np.repeat(numbers, 3 if numbers.shape[2] == 1 else 1, 2).astype(np.uint8)
