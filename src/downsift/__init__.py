"""Exact, fast under-sampling of imbalanced classification data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from downsift._base import registry

if TYPE_CHECKING:
    from downsift.base import FunctionSampler as FunctionSampler
    from downsift.classifier import ResampledClassifier as ResampledClassifier
    from downsift.combine import *  # noqa: F403
    from downsift.ensemble import *  # noqa: F403
    from downsift.evaluation import compare as compare
    from downsift.evaluation import find_smallest_sample as find_smallest_sample
    from downsift.over_sampling import *  # noqa: F403
    from downsift.under_sampling import *  # noqa: F403

__version__ = "0.4.0"

_REGISTRY_ENTRIES: list[Any] = [*registry.METHODS.values(), *registry.ENSEMBLES.values()]
_UNREGISTERED_PATHS = [
    "classifier.ResampledClassifier",
    "evaluation.compare",
    "evaluation.find_smallest_sample",
    "base.FunctionSampler",
    "under_sampling.HashUnderSampler",
]
_PATHS_BY_NAME = {
    path.rpartition(".")[2]: path
    for path in [*(entry.path for entry in _REGISTRY_ENTRIES), *_UNREGISTERED_PATHS]
}
_MODULES = {
    "plot",
    "pipeline",
    "metrics",
    "datasets",
    "model_selection",
    *(path.partition(".")[0] for path in _PATHS_BY_NAME.values()),
}
__all__ = sorted(_PATHS_BY_NAME)


def __getattr__(name: str) -> Any:
    """Load names on first use, so that `downsift --help` starts without scikit-learn or Numba."""
    if name in _MODULES:
        return import_module(f"downsift.{name}")
    if name not in _PATHS_BY_NAME:
        raise AttributeError(f"module 'downsift' has no attribute {name!r}")
    return registry.import_class(_PATHS_BY_NAME[name])


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
