"""Construction of the candidate models that are compared with the baselines."""

from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline

from downsift._base.distance_sampler import DistanceSampler, inherit_distance_config
from downsift._base.registry import ENSEMBLES, import_class
from downsift._data.preprocessor import DistanceConfig
from downsift._models.base import ResamplingClassifier
from downsift._models.fit_params import get_final_step
from downsift._models.table_encoder import TableEncoder
from downsift.classifier import ResampledClassifier


def _make_resampled_model(samplers: Any, model: Any, config: DistanceConfig) -> Any:
    steps = samplers if isinstance(samplers, list | tuple) else [samplers]
    steps = [
        inherit_distance_config(clone(step), config) if isinstance(step, DistanceSampler) else step
        for step in steps
    ]
    return ResampledClassifier(steps, model)


def _make_ensemble_model(ensemble: Any, model: Any, config: DistanceConfig) -> Any:
    """Return a copy of `ensemble` whose input is encoded once, not once per member."""
    ensemble = clone(ensemble)
    wrapper_classes = tuple(
        import_class(entry.path) for entry in ENSEMBLES.values() if entry.wraps_model
    )
    if not isinstance(ensemble, wrapper_classes) or ensemble.estimator is not None:
        base_estimator = ensemble.get_params(deep=False).get("estimator")
        if isinstance(base_estimator, Pipeline):  # it does its own preprocessing
            return ensemble
        return make_pipeline(TableEncoder(config, for_trees=base_estimator is None), ensemble)
    if isinstance(model, Pipeline) and isinstance(model[0], TableEncoder):
        return make_pipeline(model[0], ensemble.set_params(estimator=model[-1]))
    return ensemble.set_params(estimator=model)


def make_candidate_model(entry: Any, model: Any, config: DistanceConfig, seed: int) -> Any:
    """Combine `entry` (a sampler, a list of samplers or an ensemble) with the base `model`."""
    is_ensemble = isinstance(entry, ResamplingClassifier)
    candidate_model = (
        _make_ensemble_model(entry, model, config)
        if is_ensemble
        else _make_resampled_model(entry, model, config)
    )
    if get_final_step(candidate_model).random_state is None:
        get_final_step(candidate_model).random_state = seed
    return candidate_model
