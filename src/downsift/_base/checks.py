"""Parameter validation and seeding. A check that returns a value returns it normalized."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.utils.validation import validate_data

from downsift._data.inputs import as_table
from downsift._data.rows import is_hugging_face
from downsift._errors import InputError, InvalidParameterError

type RandomStateLike = int | np.random.RandomState | np.random.Generator | None


def check_integer(name: str, value: Any, minimum: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise InvalidParameterError(name, f"must be an integer, {minimum} or more; got {value!r}.")
    if int(value) < minimum:
        raise InvalidParameterError(name, f"must be {minimum} or more; got {value}.")
    return int(value)


def check_non_negative(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not float(value) >= 0:
        raise InvalidParameterError(name, f"must be a number, 0 or more; got {value!r}.")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    if not isinstance(value, str | Integral | np.bool_) or value not in choices:
        raise InvalidParameterError(
            name, f"must be one of {', '.join(map(repr, choices))}; got {value!r}."
        )
    return value


def check_bool(name: str, value: Any) -> bool:
    return bool(check_choice(name, value, (True, False)))


def check_n_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be None or a nonzero integer; got {n_jobs!r}.")
    return None if n_jobs is None else int(n_jobs)


def make_rng(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    if random_state is None or isinstance(random_state, np.random.RandomState):
        # As in scikit-learn, None follows numpy.random.seed.
        return np.random.default_rng((random_state or np.random).randint(2**31, size=4))
    if not isinstance(random_state, Integral) or int(random_state) < 0:
        raise InputError(
            "random_state must be None, a non-negative integer, a RandomState or a Generator; "
            f"got {random_state!r}."
        )
    return np.random.default_rng(int(random_state))


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def get_random_states(estimator: Any) -> dict[str, Any]:
    """Return the `random_state` parameters of `estimator`, including nested ones."""
    params = sorted(estimator.get_params().items())
    return {name: value for name, value in params if name.split("__")[-1] == "random_state"}


def seed_estimator(estimator: Any, rng: np.random.Generator, *, overwrite: bool = False) -> Any:
    """Seed each `random_state` of `estimator` that is None, or all of them with `overwrite`."""
    names_to_seed = [
        name for name, seed in get_random_states(estimator).items() if seed is None or overwrite
    ]
    estimator.set_params(**{name: draw_seed(rng) for name in names_to_seed})
    return estimator


def check_has_attribute(name: str, value: Any, attribute: str, description: str) -> None:
    """Raise unless `value` is None or has `attribute`. `description` names the expected type."""
    if value is not None and not hasattr(value, attribute):
        raise InvalidParameterError(name, f"must be {description}; got {value!r}.")


def check_predict_proba(estimator: Any) -> None:
    check_has_attribute("estimator", estimator, "predict_proba", "a classifier with predict_proba")


def check_neighbor_count(name: str, value: Any, includes_query: bool) -> int:
    """Return the neighbor count from an integer or a scikit-learn neighbors estimator.

    With `includes_query`, an estimator's `n_neighbors` includes the query row, so 1 is subtracted.
    """
    if hasattr(value, "n_neighbors"):
        return (
            check_integer(f"{name}.n_neighbors", value.n_neighbors, 1 + includes_query)
            - includes_query
        )
    return check_integer(name, value)


def check_neighbor_metric(name: str, value: Any) -> str:
    """Return the metric of a scikit-learn neighbors estimator: "euclidean" or "cosine"."""
    metric = getattr(value, "metric", "euclidean")
    power = getattr(value, "p", 2)
    has_weights = getattr(value, "weights", None) not in ("uniform", None)
    if has_weights or getattr(value, "metric_params", None):
        raise InputError(
            f"{name} sets weights or metric_params, which downsift lacks. Use "
            f"weights='uniform' and metric_params=None; got {value!r}."
        )
    if metric in ("euclidean", "l2") or (metric == "minkowski" and power == 2):
        return "euclidean"
    if metric != "cosine":
        metric_description = (
            f"'minkowski' with p={power}" if metric == "minkowski" else repr(metric)
        )
        raise InputError(
            f"{name} uses the metric {metric_description}, which downsift lacks. "
            "Use 'euclidean' or 'cosine'."
        )
    return "cosine"


def check_columns(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record the column count and names of `X`, or with `reset=False` check them."""
    if is_hugging_face(X, "Dataset", "Column"):  # scikit-learn reads the names only of a frame
        X = pa.table({name: pa.nulls(len(X)) for name in as_table(X).names or ()})
    names = getattr(X, "column_names", getattr(X, "columns", ()))
    if len(set(names)) < len(names):  # scikit-learn rejects duplicate names, so use only the shape
        if not reset and list(names) == list(getattr(estimator, "feature_names_in_", ())):
            return
        X = np.broadcast_to(0, X.shape)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
