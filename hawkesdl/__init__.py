"""Deep learning of point processes: simulate, fit and evaluate models of marked event streams."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hawkesdl.errors import HawkesError as HawkesError
    from hawkesdl.experiments.comparing import compare as compare
    from hawkesdl.experiments.config import Config as Config
    from hawkesdl.experiments.config import load_config as load_config
    from hawkesdl.experiments.datasets import Dataset as Dataset
    from hawkesdl.experiments.evaluating import evaluate as evaluate
    from hawkesdl.experiments.fitted import Fit as Fit
    from hawkesdl.experiments.fitting import fit as fit
    from hawkesdl.experiments.ingesting import ingest as ingest
    from hawkesdl.experiments.loading import load as load
    from hawkesdl.experiments.reports.reporting import report as report
    from hawkesdl.experiments.simulating import simulate as simulate
    from hawkesdl.experiments.sources import read_events as read_events
    from hawkesdl.experiments.sweeps.sweeping import sweep as sweep

__version__ = "0.1.0"

# Each name is imported when first used, so that `import hawkesdl` and `--help` load nothing heavy.
_HOMES = {
    "Config": "experiments.config",
    "Dataset": "experiments.datasets",
    "Fit": "experiments.fitted",
    "HawkesError": "errors",
    "compare": "experiments.comparing",
    "evaluate": "experiments.evaluating",
    "fit": "experiments.fitting",
    "ingest": "experiments.ingesting",
    "load": "experiments.loading",
    "load_config": "experiments.config",
    "read_events": "experiments.sources",
    "report": "experiments.reports.reporting",
    "simulate": "experiments.simulating",
    "sweep": "experiments.sweeps.sweeping",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'hawkesdl' has no attribute {name!r}")
        return getattr(import_module(f"hawkesdl.{_HOMES[name]}"), name)
