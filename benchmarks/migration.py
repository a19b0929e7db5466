"""Compare model scores of the same pipeline under downsift and imbalanced-learn.

python benchmarks/migration.py

A difference is reported if it exceeds both 0.01 and twice the standard deviation across seeds.
"""

import warnings
from importlib import import_module

import numpy as np
import workloads
from harness import print_environment, print_table
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler

DATASETS = ["stroke", "wine", "page-blocks", "casp", "cancellations"]
MODELS = {
    "linear": lambda: LogisticRegression(max_iter=300),
    "boosting": lambda: LGBMClassifier(n_estimators=30, num_leaves=15, verbose=-1),
}
SEED_COUNT = 4
MAX_TRAINING_ROWS = 4000


def make_steps(library, name, X, seed):
    """Return the encoder and sampler steps of a typical imbalanced-learn pipeline."""
    sampler_class = getattr(import_module(f"{library}.over_sampling"), name)
    select_categorical = make_column_selector(dtype_exclude="number")
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer((one_hot, select_categorical), remainder=StandardScaler())
    if name == "SMOTEN":
        return [sampler_class(random_state=seed), one_hot]
    if name == "SMOTENC":
        return [sampler_class(select_categorical(X), random_state=seed), encoder]
    options = {"cluster_balance_threshold": 0.05} if name == "KMeansSMOTE" else {}
    return [encoder, sampler_class(random_state=seed, **options)]


def discretize_columns(X, name):
    """Bin numeric columns: SMOTENC requires one categorical column, and SMOTEN requires all."""
    numeric_columns = list(X.select_dtypes("number"))
    binned_columns = {"SMOTEN": numeric_columns, "SMOTENC": numeric_columns[:1]}.get(name, [])
    if binned_columns:
        codes = KBinsDiscretizer(5, encode="ordinal", random_state=0).fit_transform(
            X[binned_columns]
        )
        X = X.assign(**dict(zip(binned_columns, codes.T.astype(str), strict=True)))
    return X


def compute_scores(library, name, model, X, X_test, y, y_test):
    results = []
    for seed in range(SEED_COUNT):
        make_pipeline = import_module(f"{library}.pipeline").make_pipeline
        fitted = make_pipeline(*make_steps(library, name, X, seed), MODELS[model]()).fit(X, y)
        probabilities = fitted.predict_proba(X_test)[:, 1]
        results.append(
            [recall_score(y_test, probabilities > 0.5), roc_auc_score(y_test, probabilities)]
        )
    return np.array(results)


def compare_sampler(name):
    differences, discrepancies = [], []
    for dataset in DATASETS:
        X, y = workloads.REAL[dataset]()
        size = min(MAX_TRAINING_ROWS, len(y) // 2)
        sizes = {"train_size": size, "test_size": min(3 * size, len(y) - size)}
        data = train_test_split(
            discretize_columns(X, name), np.asarray(y, int), **sizes, stratify=y, random_state=0
        )
        for model in MODELS:
            try:
                peer_scores = compute_scores("imblearn", name, model, *data)
            except RuntimeError, ValueError:
                discrepancies.append(f"{dataset}, {model}: imbalanced-learn fails")
                continue
            downsift_scores = compute_scores("downsift", name, model, *data)
            differences.append(
                difference := downsift_scores.mean(axis=0) - peer_scores.mean(axis=0)
            )
            standard_deviation = np.sqrt(
                downsift_scores.var(axis=0, ddof=1) + peer_scores.var(axis=0, ddof=1)
            )
            for index in np.flatnonzero(
                np.abs(difference) > np.maximum(2 * standard_deviation, 0.01)
            ):
                discrepancies.append(
                    f"{dataset}, {model}: {['recall', 'AUC'][index]} {difference[index]:+.3f}"
                )
    return [
        name,
        *(f"{mean:+.3f}" for mean in np.mean(differences, axis=0)),
        "; ".join(discrepancies),
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_environment()
    table_rows = [compare_sampler(name) for name in import_module("downsift.over_sampling").__all__]
    print_table(["Ours less theirs", "Mean recall", "Mean AUC", "Beyond the spread"], table_rows)
