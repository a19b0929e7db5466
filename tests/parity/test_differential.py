"""Each shared class runs in both libraries, over containers and non-default parameters.

A difference that these tests allow is a row on the migration page.
"""

import inspect
import pickle
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

pytestmark = pytest.mark.filterwarnings("ignore")

LIBRARIES = "imblearn", "downsift"
MIGRATION_PAGE = (Path(__file__).parents[2] / "docs/imbalanced-learn.md").read_text("utf-8")
MODULES = "under_sampling", "over_sampling", "combine", "ensemble"
PATHS = {
    name: f".{module}" for module in MODULES for name in import_module(f"imblearn.{module}").__all__
}
PATHS["FunctionSampler"] = ""
ENSEMBLES = [name for name, path in PATHS.items() if path == ".ensemble"]
SAMPLERS = [name for name in PATHS if name not in ENSEMBLES]


class Nested:
    """A parameter that is a sampler, which each library takes from its own classes."""

    def __init__(self, name, **parameters):
        self.name, self.parameters = name, parameters


def take_first_rows(X, y, count=500):
    return X[:count], y[:count]


UNDER = {"sampling_strategy": [0.5, "all", {0: 200}, lambda y: {0: 150}]}
OVER = {"sampling_strategy": [0.5, "minority", {1: 300}, lambda y: {1: 250}]}
CLEAN = {"sampling_strategy": ["majority", "all", [0]], "n_jobs": [2]}
EDIT = CLEAN | {"n_neighbors": [5], "kind_sel": ["mode"]}
CONDENSE = CLEAN | {"sampling_strategy": ["majority", [0]], "n_neighbors": [3], "n_seeds_S": [20]}
SMOTE = OVER | {"k_neighbors": [3]}
COMBINED = OVER | {"smote": [Nested("SMOTE", k_neighbors=2, random_state=0)], "n_jobs": [2]}
DRAW = {"sampling_strategy": [0.5, {0: 200}], "replacement": [True, False], "n_estimators": [20]}
BAG = DRAW | {"n_jobs": [2], "verbose": [1], "warm_start": [True]}
PARAMETERS = {
    "RandomUnderSampler": UNDER | {"replacement": [True]},
    "ClusterCentroids": UNDER | {"estimator": [KMeans(n_init=2)], "voting": ["soft", "hard"]},
    "NearMiss": UNDER
    | {"version": [2, 3], "n_neighbors": [5], "n_neighbors_ver3": [9], "n_jobs": [2]},
    "InstanceHardnessThreshold": UNDER
    | {"estimator": [LogisticRegression()], "cv": [3], "n_jobs": [2]},
    "TomekLinks": CLEAN,
    "EditedNearestNeighbours": EDIT,
    "RepeatedEditedNearestNeighbours": EDIT | {"max_iter": [2]},
    "AllKNN": EDIT | {"allow_minority": [True]},
    "NeighbourhoodCleaningRule": CLEAN
    | {
        "n_neighbors": [5],
        "threshold_cleaning": [99],
        "edited_nearest_neighbours": [Nested("EditedNearestNeighbours")],
    },
    "CondensedNearestNeighbour": CONDENSE,
    "OneSidedSelection": CONDENSE,
    "RandomOverSampler": OVER | {"shrinkage": [1.0, {1: 3.0}]},
    "SMOTE": SMOTE,
    "ADASYN": OVER | {"n_neighbors": [3]},
    "BorderlineSMOTE": SMOTE | {"m_neighbors": [5], "kind": ["borderline-2"]},
    "SVMSMOTE": SMOTE
    | {"m_neighbors": [5], "svm_estimator": [SVC(kernel="linear")], "out_step": [0.9]},
    "KMeansSMOTE": SMOTE
    | {
        "kmeans_estimator": [4, KMeans(4, random_state=0)],
        "cluster_balance_threshold": [0.05],
        "density_exponent": [2.0],
        "n_jobs": [2],
    },
    "SMOTENC": SMOTE | {"categorical_features": [[3, 4]], "categorical_encoder": [OneHotEncoder()]},
    "SMOTEN": SMOTE | {"categorical_encoder": [OrdinalEncoder(dtype=np.int32)]},
    "SMOTEENN": COMBINED | {"enn": [Nested("EditedNearestNeighbours", n_neighbors=5)]},
    "SMOTETomek": COMBINED | {"tomek": [Nested("TomekLinks")]},
    "FunctionSampler": {
        "func": [None],
        "kw_args": [{"count": 300}],
        "accept_sparse": [False],
        "validate": [False],
    },
    "EasyEnsembleClassifier": BAG | {"estimator": [LogisticRegression()]},
    "RUSBoostClassifier": DRAW
    | {"estimator": [DecisionTreeClassifier(max_depth=2)], "learning_rate": [0.3]},
    "BalancedBaggingClassifier": BAG
    | {
        "estimator": [LogisticRegression()],
        "max_samples": [0.5, 300],
        "max_features": [0.6, 3],
        "bootstrap": [False],
        "bootstrap_features": [True],
        "oob_score": [True],
        "sampler": [Nested("SMOTE"), Nested("NearMiss")],
    },
    "BalancedRandomForestClassifier": BAG
    | {
        "criterion": ["entropy"],
        "max_depth": [2],
        "min_samples_split": [30],
        "min_samples_leaf": [10],
        "min_weight_fraction_leaf": [0.1],
        "max_features": [None],
        "max_leaf_nodes": [4],
        "min_impurity_decrease": [0.02],
        "bootstrap": [True],
        "oob_score": [True],
        "class_weight": ["balanced", "balanced_subsample", {0: 1, 1: 4}],
        "ccp_alpha": [0.02],
        "max_samples": [0.1, 1.5, 60],
        "monotonic_cst": [[1, 0, 0, 0, 0]],
    },
}
# By class, and by the parameter under test, the settings that a run needs.
REQUIRED = {
    "SMOTENC": {"categorical_features": [4]},
    "KMeansSMOTE": {"cluster_balance_threshold": 0.1},
    "FunctionSampler": {"func": take_first_rows},
    "BalancedBaggingClassifier": {"n_estimators": 40},
    "EasyEnsembleClassifier": {"n_estimators": 4},
    ("BalancedRandomForestClassifier", "max_samples"): {"bootstrap": True},
    ("BalancedRandomForestClassifier", "oob_score"): {"bootstrap": True},
    ("NearMiss", "version"): {"n_neighbors_ver3": 9},
    ("NearMiss", "n_neighbors_ver3"): {"version": 3},
}
# These algorithms differ. Maximum class count difference, as a fraction of the input rows.
COUNT_TOLERANCES = {
    "ADASYN": 0.05,
    "SVMSMOTE": 0.4,
    "KMeansSMOTE": 0.01,
    "InstanceHardnessThreshold": 0.25,
    "NeighbourhoodCleaningRule": 0.08,
    "CondensedNearestNeighbour": 0.1,
    "OneSidedSelection": 0.5,
    "SMOTEENN": 0.05,
    "SMOTETomek": 0.02,
    "AllKNN": 0.05,
}
EXACT = (
    "TomekLinks",
    "EditedNearestNeighbours",
    "RepeatedEditedNearestNeighbours",
    "AllKNN",
    "NearMiss",
)

X_ALL, Y_ALL = make_classification(
    3000, 5, n_informative=4, n_redundant=0, weights=[0.85], random_state=3
)
X_ALL[:, 3:] = X_ALL[:, 3:].round()
X_TRAIN, X_TEST, Y_TRAIN, Y_TEST = X_ALL[:700], X_ALL[700:], Y_ALL[:700], Y_ALL[700:]
INDEX = np.random.default_rng(0).permutation(2000)[:700]
X_CONTAINERS = {
    "array": lambda X: X,
    "frame": lambda X: pd.DataFrame(X, INDEX, list("abcde")),
    "list": lambda X: X.tolist(),
    "csr": sparse.csr_matrix,
    "csc array": sparse.csc_array,
}
Y_CONTAINERS = {"array": Y_TRAIN, "series": pd.Series(Y_TRAIN, INDEX, name="label")}


def make_estimator(library, name, **parameters):
    parameters = REQUIRED.get(name, {}) | REQUIRED.get((name, *parameters), {}) | parameters
    for key, value in parameters.items():
        if isinstance(value, Nested):
            parameters[key] = make_estimator(library, value.name, **value.parameters)
    estimator = getattr(import_module(library + PATHS[name]), name)(**parameters)
    return estimator.set_params(random_state=0) if hasattr(estimator, "random_state") else estimator


def list_cases(names):
    return [
        pytest.param(name, {key: value}, id=f"{name}-{key}-{index}")
        for name in names
        for key, values in PARAMETERS[name].items()
        for index, value in enumerate(values)
    ]


def get_training_rows(name):
    return X_TRAIN.round() if name == "SMOTEN" else X_TRAIN


def assert_same_attributes(upstream, local):
    for name in vars(upstream):
        if not name.endswith("_") or name.startswith("_"):
            continue
        if name == "sampling_strategy_" and hasattr(local, "smote_"):
            assert local.sampling_strategy_ == upstream.smote_.sampling_strategy_
        elif not hasattr(local, name):
            assert f"`{name}`" in MIGRATION_PAGE
        elif name in (
            "sampling_strategy_",
            "voting_",
            "shrinkage_",
            "n_features_in_",
            "n_classes_",
        ):
            assert getattr(local, name) == getattr(upstream, name), name
        elif name in (
            "feature_names_in_",
            "classes_",
            "categorical_features_",
            "continuous_features_",
        ):
            assert_array_equal(getattr(local, name), getattr(upstream, name))


@pytest.mark.parametrize("name", PATHS)
def test_signatures_match_and_every_parameter_has_a_case(name):
    upstream, local = (
        inspect.signature(type(make_estimator(lib, name))).parameters for lib in LIBRARIES
    )
    assert set(upstream) - {"random_state", "algorithm"} == set(PARAMETERS[name])
    positional = [
        [key for key, p in signature.items() if p.kind != p.KEYWORD_ONLY]
        for signature in (upstream, local)
    ]
    assert positional[0] == positional[1]
    for key, parameter in upstream.items():
        assert parameter.default in (parameter.empty, local[key].default), key


@pytest.mark.parametrize("y_kind", Y_CONTAINERS)
@pytest.mark.parametrize("X_kind", X_CONTAINERS)
@pytest.mark.parametrize("name", SAMPLERS)
def test_sampler_containers_and_indexes(name, X_kind, y_kind):
    X, y = X_CONTAINERS[X_kind](get_training_rows(name)), Y_CONTAINERS[y_kind]
    upstream, local = (make_estimator(library, name) for library in LIBRARIES)
    if (name, X_kind) == ("CondensedNearestNeighbour", "csc array"):
        pytest.skip("imbalanced-learn raises on this input")
    expected, actual = upstream.fit_resample(X, y), local.fit_resample(X, y)
    assert_same_attributes(upstream, local)
    for original, imblearn_output, downsift_output in zip((X, y), expected, actual, strict=True):
        if sparse.issparse(original):  # imbalanced-learn may change the format
            assert sparse.issparse(imblearn_output)
            assert type(downsift_output) is type(original)
            continue
        assert type(downsift_output) is type(imblearn_output)
        if isinstance(original, pd.Series):
            assert (downsift_output.name, downsift_output.dtype) == (
                imblearn_output.name,
                imblearn_output.dtype,
            )
        if isinstance(original, pd.DataFrame):
            assert downsift_output.dtypes.equals(imblearn_output.dtypes)
        if isinstance(original, pd.DataFrame | pd.Series) and (X_kind, y_kind) != (
            "frame",
            "series",
        ):
            is_reset = [
                out.index.equals(pd.RangeIndex(len(out)))
                for out in (imblearn_output, downsift_output)
            ]
            assert is_reset[0] == is_reset[1]
    if (X_kind, y_kind) == ("frame", "series"):
        assert actual[0].index.equals(actual[1].index)


@pytest.mark.parametrize(("name", "parameters"), list_cases(SAMPLERS))
def test_sampler_parameters(name, parameters):
    X = get_training_rows(name)
    upstream, local = (make_estimator(library, name, **parameters) for library in LIBRARIES)
    outputs = [sampler.fit_resample(X, Y_TRAIN) for sampler in (upstream, local)]
    assert_same_attributes(upstream, local)
    counts = [np.bincount(y) for _, y in outputs]
    assert_allclose(*counts, rtol=0, atol=COUNT_TOLERANCES.get(name, 0) * len(X))
    if name in EXACT and (name, parameters) != ("AllKNN", {"kind_sel": "mode"}):  # its votes tie
        assert_array_equal(*(np.unique(rows, axis=0) for rows, _ in outputs))
    for label in (0, 1):  # the rows of each class have the same distribution
        first, second = (rows[y == label] for rows, y in outputs)
        assert_allclose(first.mean(axis=0), second.mean(axis=0), atol=0.6)
        assert_allclose(first.std(axis=0), second.std(axis=0), rtol=0.3)


@pytest.mark.parametrize("X_kind", X_CONTAINERS)
@pytest.mark.parametrize("name", ENSEMBLES)
def test_ensemble_containers(name, X_kind):
    X = X_CONTAINERS[X_kind](X_TRAIN)
    upstream, local = (
        make_estimator(lib, name, n_estimators=3).fit(X, Y_CONTAINERS["series"])
        for lib in LIBRARIES
    )
    assert_same_attributes(upstream, local)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        assert hasattr(local, method) == hasattr(upstream, method)
        if hasattr(upstream, method):
            expected, actual = (getattr(model, method)(X) for model in (upstream, local))
            assert (type(actual), actual.shape, actual.dtype) == (
                type(expected),
                expected.shape,
                expected.dtype,
            )


@pytest.mark.parametrize(("name", "parameters"), list_cases(ENSEMBLES))
def test_ensemble_parameters(name, parameters):
    if (name, parameters) == ("RUSBoostClassifier", {"replacement": True}):
        parameters = parameters | {
            "estimator": DecisionTreeClassifier(max_depth=3)
        }  # imbalanced-learn raises otherwise
    models = [make_estimator(lib, name, **parameters).fit(X_TRAIN, Y_TRAIN) for lib in LIBRARIES]
    assert_same_attributes(*models)
    upstream, local = (roc_auc_score(Y_TEST, model.predict_proba(X_TEST)[:, 1]) for model in models)
    assert local > upstream - 0.03
    if name != "RUSBoostClassifier":  # whose boosting rule differs
        assert_allclose(*(model.predict(X_TEST).mean() for model in models), atol=0.06)


@pytest.mark.parametrize("y_kind", Y_CONTAINERS)
@pytest.mark.parametrize("X_kind", ["array", "frame"])
@pytest.mark.parametrize("name", ["TomekLinks", "SMOTE", "RandomUnderSampler"])
def test_pipeline_output_joins_by_index(name, X_kind, y_kind):
    for library in LIBRARIES:
        steps = (
            make_estimator(library, "TomekLinks"),
            StandardScaler(),
            make_estimator(library, name),
        )
        pipeline = import_module(f"{library}.pipeline").make_pipeline(*steps)
        X, y = pipeline.fit_resample(X_CONTAINERS[X_kind](X_TRAIN), Y_CONTAINERS[y_kind])
        assert (type(X), type(y)) == (np.ndarray, type(Y_CONTAINERS[y_kind]))
        assert_array_equal(pd.DataFrame(X).assign(label=y)["label"], y)


@pytest.mark.parametrize(
    "name",
    [
        "TomekLinks",
        "RandomUnderSampler",
        "SMOTE",
        "EditedNearestNeighbours",
        "NearMiss",
        *ENSEMBLES,
    ],
)
def test_pickle_size_is_at_most_twice_imblearn(name):
    X, y = make_classification(20_000, 20, weights=[0.95], random_state=0)
    options = {"n_estimators": 3} if name in ENSEMBLES else {}
    models = (make_estimator(library, name, **options) for library in LIBRARIES)
    sizes = []
    for model in models:
        getattr(model, "fit_resample", model.fit)(X, y)
        sizes.append(len(pickle.dumps(model)) / len(getattr(model, "estimators_", [model])))
    assert sizes[1] <= 2 * sizes[0]
