"""Benchmark the higher-level APIs against equivalent imbalanced-learn code.

python benchmarks/interfaces.py
"""

import functools
import io
import warnings

import numpy as np
import workloads
from harness import format_ratio, measure_call, print_environment, print_table


def prepare_explain(use_downsift):
    X, y = workloads.MAIN["mid"]()
    if use_downsift:
        from downsift import EditedNearestNeighbours

        sampler = EditedNearestNeighbours()
        return lambda: (sampler.fit_resample(X, y), sampler.explain(X, y))
    from imblearn.under_sampling import EditedNearestNeighbours
    from sklearn.neighbors import NearestNeighbors

    def run_peer():
        sampler = EditedNearestNeighbours(n_jobs=-1)
        sampler.fit_resample(X, y)
        removed = np.delete(X, sampler.sample_indices_, axis=0)
        return NearestNeighbors(n_neighbors=1, n_jobs=-1).fit(X[y == 1]).kneighbors(removed)

    return run_peer


def _make_peer_model(sampler, estimator, cv):
    """Return an imbalanced-learn pipeline with the same calibration as ResampledClassifier."""
    from imblearn.pipeline import make_pipeline
    from sklearn.calibration import CalibratedClassifierCV

    return CalibratedClassifierCV(make_pipeline(sampler, estimator), cv=cv, ensemble=False)


def prepare_grid_search(use_downsift, calibrate=True):
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    X, y = workloads.standardize_dataset(*workloads.make_synthetic(20_000, 16, 0.05))
    if use_downsift:
        from downsift import EditedNearestNeighbours, ResampledClassifier

        model, parameter_prefix = (
            ResampledClassifier(EditedNearestNeighbours(), LogisticRegression()),
            "sampler",
        )
    else:
        from imblearn.under_sampling import EditedNearestNeighbours

        model = _make_peer_model(EditedNearestNeighbours(n_jobs=-1), LogisticRegression(), 5)
        parameter_prefix = "estimator__editednearestneighbours"
        if not calibrate:
            model, parameter_prefix = model.estimator, "editednearestneighbours"
    return lambda: GridSearchCV(
        model, {f"{parameter_prefix}__n_neighbors": [3, 5]}, scoring="average_precision", cv=3
    ).fit(X, y)


def prepare_uncalibrated_grid_search(use_downsift):
    return prepare_grid_search(use_downsift, calibrate=False)


def prepare_boosting(workload, use_downsift):
    from sklearn.ensemble import HistGradientBoostingClassifier

    (X, y), booster = workloads.MAIN[workload](), HistGradientBoostingClassifier(random_state=0)
    if use_downsift:
        from downsift import RandomUnderSampler, ResampledClassifier

        model = ResampledClassifier(RandomUnderSampler(random_state=0), booster)
    else:
        from imblearn.pipeline import make_pipeline
        from imblearn.under_sampling import RandomUnderSampler

        model = make_pipeline(RandomUnderSampler(random_state=0), booster)
    return lambda: model.fit(X, y)


def prepare_compare(use_downsift):
    from sklearn.linear_model import LogisticRegression

    X, y = workloads.MAIN["casp"]()
    if use_downsift:
        import downsift as ds

        samplers = [
            ds.RandomUnderSampler(),
            ds.NearMiss(),
            ds.TomekLinks(),
            ds.EditedNearestNeighbours(),
        ]
        return lambda: ds.compare(X, y, samplers, LogisticRegression())
    from imblearn import under_sampling as under
    from imblearn.pipeline import make_pipeline
    from sklearn.model_selection import TunedThresholdClassifierCV, cross_validate

    models = [LogisticRegression(), LogisticRegression(class_weight="balanced")]
    models += [
        TunedThresholdClassifierCV(models[0], cv=3),
        make_pipeline(under.RandomUnderSampler(), models[0]),
    ]
    models += [
        _make_peer_model(sampler_class(), models[0], 3)
        for sampler_class in (under.NearMiss, under.TomekLinks, under.EditedNearestNeighbours)
    ]
    scoring = ["average_precision", "roc_auc", "balanced_accuracy", "recall", "neg_brier_score"]
    return lambda: [cross_validate(model, X, y, scoring=scoring, n_jobs=-1) for model in models]


def prepare_plot(use_downsift):
    import matplotlib

    matplotlib.use("agg")
    X, y = workloads.make_synthetic(1_000_000, 10, 0.01)
    if use_downsift:
        from downsift import RandomUnderSampler, plot

        return lambda: plot.before_after(RandomUnderSampler(), X, y).savefig(io.BytesIO())
    from imblearn.under_sampling import RandomUnderSampler
    from matplotlib import pyplot
    from sklearn.decomposition import PCA

    def run_peer():
        figure, panels = pyplot.subplots(1, 2)
        projection = PCA(2).fit(X)
        for axes, (rows, labels) in zip(
            panels, [(X, y), RandomUnderSampler().fit_resample(X, y)], strict=True
        ):
            for label in (0, 1):
                axes.plot(*projection.transform(rows[labels == label]).T, ".")
        figure.savefig(io.BytesIO())

    return run_peer


def prepare_case(case, use_downsift):
    warnings.simplefilter("ignore")
    if use_downsift:
        case(use_downsift)()  # Warm-up: load the compiled kernels.
    return case(use_downsift), bool


CASES = {
    "ENN and `explain`, on mid": prepare_explain,
    "Grid search over ENN, 20,000 × 16": prepare_grid_search,
    "The same, against an uncalibrated pipeline": prepare_uncalibrated_grid_search,
    "Random draw and boosting, on flights": functools.partial(prepare_boosting, "flights"),
    "Random draw and boosting, on casp": functools.partial(prepare_boosting, "casp"),
    "`compare` of four samplers, on casp": prepare_compare,
    "Before and after, 1,000,000 × 10": prepare_plot,
}

if __name__ == "__main__":
    print_environment()
    table_rows = []
    for name, case in CASES.items():
        timing, peer_timing = (
            measure_call(prepare_case, case, True),
            measure_call(prepare_case, case, False, timeout=40),
        )
        table_rows.append(
            [
                name,
                f"{timing.seconds:.2f} s",
                format_ratio(peer_timing.seconds / timing.seconds, peer_timing.exceeded_limit),
            ]
        )
    print_table(["Case", "Time", "Ratio"], table_rows)
