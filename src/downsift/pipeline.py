"""Pipelines in which samplers resample the training rows, and are skipped at prediction."""

import copy
import functools
import time
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Any, Self

from sklearn import get_config
from sklearn import pipeline as sklearn_pipeline
from sklearn.base import clone
from sklearn.callback import with_callbacks
from sklearn.utils.metadata_routing import MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_memory

from downsift._base.parameter_types import LabelsLike, TableLike
from downsift._errors import InputError, InvalidParameterError
from downsift._models.chain import (
    fit_step,
    is_intermediate_step,
    is_sampler,
    is_skipped,
    propagate_fit_params,
)
from downsift._models.fit_params import FitParams, get_fit_parameter_name, get_requests

__all__ = ["Pipeline", "make_pipeline"]

# ("X_val",) from scikit-learn 1.10, and None in earlier versions.
_DEFAULT_TRANSFORM_INPUT = sklearn_pipeline.Pipeline([]).transform_input
_FIT_METHODS = ("fit", "fit_transform", "fit_predict")

# The first step defines the input format, which may be a generator of documents, or None.
type _PipelineInput = TableLike | Iterable[Any] | None
type _MethodParams = dict[str, dict[str, Any]]  # keyword arguments by method name


def _count_rows(X: Any) -> int | None:
    """Return the row count, or None if `X` has no length, like a generator of documents."""
    if hasattr(X, "shape"):
        return X.shape[0]
    return len(X) if hasattr(X, "__len__") else None


def _get_routed_method(step: Any) -> str | None:
    """Return the method whose metadata requests apply to a sampler's `fit_resample`."""
    if isinstance(step, Pipeline) or not is_sampler(step):
        return None
    # scikit-learn routes only to `fit`. Importing imbalanced-learn adds `fit_resample` requests.
    return next(
        (name for name in ("fit_resample", "fit") if any(get_requests(step, name).values())), None
    )


def _make_sampler_skipping_method(name: str) -> Any:
    """Return a method that calls scikit-learn's method `name` with the samplers skipped."""

    @available_if(lambda self: getattr(self._copy_without_samplers(), name))
    @functools.wraps(getattr(sklearn_pipeline.Pipeline, name))
    def method(self: Pipeline, *args: Any, **kwargs: Any) -> Any:
        return getattr(self._copy_without_samplers(), name)(*args, **kwargs)

    return method


class Pipeline(sklearn_pipeline.Pipeline):
    """A scikit-learn pipeline that also accepts samplers, at any position.

    Samplers run during fitting, and are skipped during prediction and `transform`. Sample weights
    and other per-row fit parameters are resampled with the rows. A synthetic row gets the values of
    its parent row. A `sample_weight` without a step prefix is passed to the last step.

    Parameters
    ----------
    steps : list of (str, estimator) tuples
        Transformers, samplers, pipelines of those, or "passthrough". The last step may be any
        estimator.
    memory : str, joblib.Memory or None, default=None
        Cache for all fitted steps except the last. With caching, steps are cloned before fitting.
    transform_input : list of str or None
        Names of fit parameters that are transformed like X, and not resampled. The default is that
        of the installed scikit-learn: `("X_val",)` from 1.10, and None in earlier versions.
    verbose : bool, default=False
        Whether to print the time taken by each step.

    See Also
    --------
    make_pipeline : Construct a pipeline with generated step names.
    downsift.ResampledClassifier : Resample, fit and calibrate the probabilities.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from downsift import RandomUnderSampler
    >>> model = Pipeline([("sampler", RandomUnderSampler()), ("classifier", DummyClassifier())])
    >>> model.fit([[0], [1], [2], [3]], [1, 0, 0, 0]).predict_proba([[9]])
    array([[0.5, 0.5]])
    """

    predict = _make_sampler_skipping_method("predict")
    predict_proba = _make_sampler_skipping_method("predict_proba")
    predict_log_proba = _make_sampler_skipping_method("predict_log_proba")
    decision_function = _make_sampler_skipping_method("decision_function")
    score = _make_sampler_skipping_method("score")
    score_samples = _make_sampler_skipping_method("score_samples")
    transform = _make_sampler_skipping_method("transform")
    inverse_transform = _make_sampler_skipping_method("inverse_transform")

    def _copy_without_samplers(self) -> Any:
        steps = []
        for name, step in self.steps:
            if isinstance(step, Pipeline):
                steps.append((name, step._copy_without_samplers()))
            else:
                steps.append((name, "passthrough" if step is None or is_sampler(step) else step))
        pipeline = copy.copy(self)  # preserves the callbacks
        pipeline.__class__ = sklearn_pipeline.Pipeline
        pipeline.steps = steps
        return pipeline

    def to_sklearn(self) -> sklearn_pipeline.Pipeline:
        """Return this fitted pipeline without its samplers, as a scikit-learn pipeline.

        It makes the same predictions, and can be converted to ONNX or unpickled without downsift.
        The fitted steps are shared, not copied.

        Returns
        -------
        pipeline : sklearn.pipeline.Pipeline
            The transformers and the final estimator, with their names.

        Raises
        ------
        ValueError
            If a remaining step needs downsift, as its ensembles do.
        """
        check_is_fitted(self._copy_without_samplers())
        pipeline = self._remove_samplers()
        for name, value in pipeline.get_params().items():
            if type(value).__module__.partition(".")[0] == "downsift":
                raise InputError(
                    f"The step {name!r} is downsift's {type(value).__name__}, so the pipeline "
                    "cannot run without downsift."
                )
        return pipeline

    def _remove_samplers(self) -> sklearn_pipeline.Pipeline:
        steps = [
            (name, step._remove_samplers() if isinstance(step, Pipeline) else step)
            for name, step in self.steps
            if not all(map(is_sampler, flatten_steps(step)))
        ]
        return sklearn_pipeline.Pipeline(steps or [("passthrough", "passthrough")])

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Get the names of the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str or None, default=None
            Input feature names.

        Returns
        -------
        feature_names_out : ndarray of str
            Output feature names.
        """
        return self._copy_without_samplers().get_feature_names_out(input_features)

    def get_metadata_routing(self) -> Any:
        """Get the metadata routing of this pipeline.

        Returns
        -------
        router : MetadataRouter
            The metadata requests of each step, including the samplers.
        """
        router = self._copy_without_samplers().get_metadata_routing()
        for name, step in self.steps:
            if callee := _get_routed_method(step):
                mapping = MethodMapping()
                for caller in _FIT_METHODS:
                    mapping.add(caller=caller, callee=callee)
                router.add(method_mapping=mapping, **{name: step})
        return router

    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the output container of the transformers.

        Samplers are unaffected: they return the container type of their input.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"} or None, default=None
            Output container. None leaves the configuration unchanged.

        Returns
        -------
        self : object
            This pipeline.
        """
        self._copy_without_samplers().set_output(transform=transform)
        return self

    def _check_steps(self) -> None:
        self._validate_params()
        for step in flatten_steps(self[:-1]):
            if not is_intermediate_step(step):
                problem = (
                    "before the last must implement fit and transform or fit_resample, but not both"
                )
                raise InvalidParameterError("steps", f"{problem}; got {step!r}.")
        self._copy_without_samplers()._validate_steps()

    def _route_params(self, method: str, params: dict[str, Any]) -> dict[str, _MethodParams]:
        """Return the fit parameters by step name, and those of the callbacks under "callback"."""
        if get_config()["enable_metadata_routing"]:
            if not params:
                return {}
            routed = process_routing(self, method.replace("resample", "transform"), **params)
            return dict(routed) | {
                name: {"fit_transform": routed[name][callee]}
                for name, step in self.steps
                if (callee := _get_routed_method(step))
            }
        if (weights := params.pop("sample_weight", None)) is not None:
            params[get_fit_parameter_name(self, "sample_weight")] = weights
        by_step: dict[str, dict[str, Any]] = {}
        for key, value in params.items():
            step, _, parameter = key.partition("__")
            if not parameter or step not in self.named_steps:
                raise InputError(
                    f"Pipeline.fit does not accept the {key} parameter. Prefix it with the name "
                    f"of a step, as in {self.steps[-1][0]}__{parameter or key}."
                )
            by_step.setdefault(step, {})[parameter] = value
        return {step: dict.fromkeys(_FIT_METHODS, values) for step, values in by_step.items()}

    def _fit_one_step(
        self, index: int, method: str, X: Any, y: Any, params: _MethodParams, context: Any
    ) -> tuple[Any, Any]:
        """Fit one step, and return its output and y. `method` applies to the last step."""
        name, step = self.steps[index]
        if is_skipped(step):
            return X, y
        is_last = index == len(self) - 1
        memory = check_memory(self.memory)
        if not is_last and getattr(memory, "location", True) is not None:
            step, X, y = memory.cache(fit_step)(clone(step), X, y, params)
            self.steps[index] = name, step
            return X, y
        is_plain_sampler = is_sampler(step) and not isinstance(step, Pipeline)
        with nullcontext() if is_plain_sampler else context.propagate_callback_context(step):
            if is_last and method in ("fit", "fit_predict") and not is_plain_sampler:
                output = getattr(step, method)(X, y, **params.get(method, {}))
                return (output if method == "fit_predict" else X), y
            return fit_step(step, X, y, params)[1:]

    @with_callbacks
    def _fit_steps(self, method: str, X: Any, y: Any, params: dict[str, Any]) -> tuple[Any, Any]:
        """Fit all steps except the last, and then call `method` on the last step."""
        self._check_steps()
        self.steps: list[tuple[str, Any]] = list(self.steps)
        routed = self._route_params(method, params)
        n_rows = _count_rows(X)
        fitted_steps: list[Any] = []

        def get_step_params(name: str) -> _MethodParams:
            """Pass a step's parameters through the samplers and transformers fitted so far."""
            transformed_names = {
                key.removeprefix(f"{name}__") for key in self.transform_input or ()
            }
            by_method = {}
            for callee, values in routed.get(name, {}).items():
                step_params = FitParams.partition(values, n_rows, transformed_names)
                for step in fitted_steps:
                    step_params = propagate_fit_params(
                        step_params, step, transformed_names
                    ).align_index(X)
                by_method[callee] = step_params.to_dict()
            return by_method

        def call_hook(context: Any, hook: str) -> None:
            metadata = get_step_params("callback").get(hook)
            getattr(context, f"call_{hook}")(estimator=self, X=X, y=y, metadata=metadata)

        root_context = self._init_callback_context(method.replace("_", "-"), max_subtasks=len(self))
        call_hook(root_context, "on_fit_task_begin")
        for index, (name, _) in enumerate(self.steps):
            start = time.perf_counter()
            is_last = index == len(self) - 1
            task = (
                f"{root_context.task_name}-final-estimator" if is_last else f"fit-transform-{name}"
            )
            context = root_context.subcontext(task_name=task)
            call_hook(context, "on_fit_task_begin")
            X, y = self._fit_one_step(index, method, X, y, get_step_params(name), context)
            if not is_last:
                fitted_steps += flatten_steps(self.steps[index][1])
            call_hook(context, "on_fit_task_end")
            if self.verbose:
                message = f" (step {index + 1} of {len(self)}) Processing {name}, total="
                print(f"[Pipeline] {message:.>52}{time.perf_counter() - start:6.1f}s")
        call_hook(root_context, "on_fit_task_end")
        return X, y

    def _can_resample(self) -> bool:
        """Return whether `fit_resample` is available.

        Skipped steps count as samplers, because a search may set the only sampler to "passthrough".
        """
        has_sampler = any(is_sampler(step) or is_skipped(step) for _, step in self.steps)
        return has_sampler and hasattr(self, "transform")

    def fit(self, X: _PipelineInput, y: LabelsLike | None = None, **params: Any) -> Self:
        """Fit each step on the output of the previous step.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe
            Training data, in the format that the first step accepts.
        y : array-like of shape (n_samples,), default=None
            Training targets. Required if the pipeline contains a sampler.
        **params : dict
            Fit parameters, named `step__parameter`, or as requested if metadata routing is
            enabled. Those with one value per row are resampled with the rows.

        Returns
        -------
        self : object
            The fitted pipeline.
        """
        self._fit_steps("fit", X, y, params)
        return self

    @available_if(lambda self: hasattr(self, "transform") or self.steps[-1][1].fit_transform)
    def fit_transform(self, X: _PipelineInput, y: LabelsLike | None = None, **params: Any) -> Any:
        """Fit the pipeline, and return the resampled and transformed training data.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe
            Training data, in the format that the first step accepts.
        y : array-like of shape (n_samples,), default=None
            Training targets. Required if the pipeline contains a sampler.
        **params : dict
            Fit parameters, named `step__parameter`, or as requested if metadata routing is
            enabled. Those with one value per row are resampled with the rows.

        Returns
        -------
        X_transformed : array-like of shape (n_resampled, n_features_out)
            Output of the last step. Its row count may differ from that of `X`.
        """
        return self._fit_steps("fit_transform", X, y, params)[0]

    @available_if(lambda self: self.steps[-1][1].fit_predict)
    def fit_predict(self, X: _PipelineInput, y: LabelsLike | None = None, **params: Any) -> Any:
        """Fit the pipeline, and return the result of the last step's `fit_predict`.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe
            Training data, in the format that the first step accepts.
        y : array-like of shape (n_samples,), default=None
            Training targets. Required if the pipeline contains a sampler.
        **params : dict
            Fit parameters, named `step__parameter`, or as requested if metadata routing is
            enabled. Those with one value per row are resampled with the rows.

        Returns
        -------
        y_pred : ndarray of shape (n_resampled,)
            Predictions for the resampled rows.
        """
        return self._fit_steps("fit_predict", X, y, params)[0]

    @available_if(_can_resample)
    def fit_resample(
        self, X: _PipelineInput, y: LabelsLike | None = None, **params: Any
    ) -> tuple[Any, Any]:
        """Fit the pipeline, and return the resampled features and targets.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe
            Training data, in the format that the first step accepts.
        y : array-like of shape (n_samples,), default=None
            Training targets. Required if the pipeline contains a sampler.
        **params : dict
            Fit parameters, named `step__parameter`, or as requested if metadata routing is
            enabled. Those with one value per row are resampled with the rows.

        Returns
        -------
        X_resampled : array-like of shape (n_resampled, n_features_out)
            Features after the last step.
        y_resampled : array-like of shape (n_resampled,)
            Targets after the last step.
        """
        return self._fit_steps("fit_resample", X, y, params)


def flatten_steps(step: Any) -> list[Any]:
    """Return the estimators in `step` in order, expanding nested pipelines."""
    if isinstance(step, Pipeline):
        return [leaf for _, child in step.steps for leaf in flatten_steps(child)]
    return [] if is_skipped(step) else [step]


def make_pipeline(
    *steps: Any,
    memory: Any = None,
    transform_input: Sequence[str] | None = _DEFAULT_TRANSFORM_INPUT,
    verbose: bool = False,
) -> Pipeline:
    """Construct a `Pipeline` whose step names are the lowercase class names.

    Parameters
    ----------
    *steps : estimators
        Samplers and transformers, followed by any estimator.
    memory : str, joblib.Memory or None, default=None
        Cache for all fitted steps except the last. With caching, steps are cloned before fitting.
    transform_input : list of str or None
        Names of fit parameters that are transformed like X, and not resampled. The default is that
        of the installed scikit-learn: `("X_val",)` from 1.10, and None in earlier versions.
    verbose : bool, default=False
        Whether to print the time taken by each step.

    Returns
    -------
    pipeline : Pipeline
        The unfitted pipeline.

    See Also
    --------
    Pipeline : The class, which takes explicit step names.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from downsift import RandomUnderSampler
    >>> list(make_pipeline(RandomUnderSampler(), DummyClassifier()).named_steps)
    ['randomundersampler', 'dummyclassifier']
    """
    named_steps = sklearn_pipeline.make_pipeline(*steps).steps
    return Pipeline(named_steps, memory=memory, transform_input=transform_input, verbose=verbose)
