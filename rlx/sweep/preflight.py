"""Checking a sweep's jobs before the first starts."""

from collections.abc import Iterable
from typing import Any

from omegaconf import DictConfig

from rlx.config.compose import explained
from rlx.errors import UserError
from rlx.store.folder import RunFolder
from rlx.sweep.folder import Sweep, kind_of
from rlx.sweep.inputs import Inputs
from rlx.sweep.launcher import launcher_of
from rlx.util.config_keys import digest, flat
from rlx.util.files import require_writable
from rlx.util.progress import log, muted

ON_THIS_MACHINE = ("basic", "joblib", "local")


def new_sweep(config: DictConfig) -> Sweep:
    """Nothing is written yet."""
    with explained():
        folder = RunFolder(config.hydra.sweep.dir)
    require_writable(folder.path, "Choose another hydra.sweep.dir.")
    folder.require_unused()
    return Sweep(folder.path, *launcher_of(config))


def check_fit(sweep: Sweep, jobs: Iterable[tuple[str, dict[str, Any]]]) -> None:
    """Refuses a labelled config whose parts do not fit together."""
    from rlx.api.build import check_parts

    here, inputs = kind_of(sweep.launcher) in ON_THIS_MACHINE, Inputs(sweep.path)
    distinct = {digest(flat(config | {"seed": 0})): (label, config) for label, config in jobs}
    for label, config in distinct.values():
        device = config["device"] if here else config["device"] | {"name": "cpu"}
        try:
            with muted():
                check_parts(config | {"device": device}, inputs.origin(config))
        except UserError as error:
            raise type(error)(f"With {label}: {error}" if label else str(error)) from None
        except Exception:
            # An error in the user's own code fails that job alone, which records the traceback.
            log.debug("A job could not be tried.", exc_info=True)


def search_space(config: DictConfig) -> list[str]:
    """The overrides that `hydra.sweeper.params` stands for."""
    with explained():
        return [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
