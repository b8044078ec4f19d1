"""What an add-on is made of. Each shipped one is a module of this package."""

from rlx.addons.base import Addon, Data, Setup, info_entry

__all__ = ["Addon", "Data", "Setup", "info_entry"]
