"""The `batch` group: what a sampler is made of. The shipped ones are modules of this package."""

from rlx.samplers.base import Sampler, Setup, beside

__all__ = ["Sampler", "Setup", "beside"]
