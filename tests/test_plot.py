"""The plots show the rows that the samplers selected."""

import io

import numpy as np
import pytest
from helpers import make_population
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import downsift as ds
from downsift import plot


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def get_plotted_points(axes, marker):
    return np.unique(
        np.vstack([line.get_xydata() for line in axes.lines if line.get_marker() == marker]), axis=0
    )


def test_before_after_marks_kept_removed_and_generated_rows(blobs):
    X, y = blobs[0][:, :2], blobs[1]
    sampler = ds.SMOTEENN()
    X_resampled, _ = sampler.fit_resample(X, y)
    before, after = plot.before_after(sampler, X, y).axes
    kept = sampler.sample_indices_
    assert_allclose(get_plotted_points(before, "o"), np.unique(X, axis=0))
    for marker, rows in {
        "o": X[kept],
        "x": np.delete(X, kept, axis=0),
        "^": X_resampled[len(kept) :],
    }.items():
        assert_allclose(get_plotted_points(after, marker), np.unique(rows, axis=0))


def test_max_points_subsamples_but_keeps_minority():
    X, y = np.random.default_rng(0).normal(size=(50_000, 6)), np.arange(50_000) < 70
    before, _ = plot.before_after(ds.RandomUnderSampler(), X, y, max_points=1000).axes
    assert [len(line.get_xdata()) for line in before.lines] == [pytest.approx(550, abs=50), 70]
    assert before.get_xlabel() == "principal component 1"


def test_grid_accepts_mixed_sparse_and_multiclass_input(mixed, blobs):
    samplers = [ds.TomekLinks(), ds.ClusterCentroids(voting="soft")]
    multiclass_data = np.arange(400) % 10, blobs[0][:, :1]
    for X, y in [
        (mixed[0].drop(columns="id"), mixed[1]),
        (sparse.csr_array(blobs[0]), blobs[1]),
        multiclass_data[::-1],
    ]:
        figure = plot.grid(samplers, X, y)
        assert [axes.get_title().split("\n")[0] for axes in figure.axes] == [
            "Original",
            "TomekLinks",
            "ClusterCentroids(voting='soft')",
        ]
        figure.savefig(io.BytesIO())


def test_before_after_ignores_result_fitted_on_other_data(blobs):
    (X, y), sampler = blobs, ds.EditedNearestNeighbours()
    expected = sampler.fit_resample(X[:, :2], y)[0]
    sampler.fit_resample(X, y)
    assert_allclose(
        get_plotted_points(plot.before_after(sampler, X[:, :2], y).axes[1], "o"),
        np.unique(expected, axis=0),
    )


def test_reliability_distinguishes_raw_and_calibrated_probabilities():
    (X, y, _), (X_test, y_test, _) = make_population(20_000, 0), make_population(60_000, 1)
    class_names = np.array(["no", "$yes$"])
    models = {
        f"_{calibrate}": ds.ResampledClassifier(
            ds.RandomUnderSampler(), LogisticRegression(), calibrate=calibrate, random_state=0
        ).fit(X, class_names[y])
        for calibrate in (True, False)
    }
    figure = plot.reliability(models, X_test, class_names[y_test], n_bins=5)
    calibrated, raw = (container[0].get_xydata() for container in figure.axes[0].containers)
    assert_allclose(calibrated[:, 0], calibrated[:, 1], rtol=0.2)
    assert (raw[:, 0] > 3 * raw[:, 1]).all()
    assert [text.get_text() for text in figure.legends[0].texts] == ["_True", "_False"]
    assert figure.axes[0].get_xlabel().endswith("$yes$")
    figure.savefig(io.BytesIO())
    with pytest.raises(ValueError, match="but not 'maybe'"):
        plot.reliability(models, X_test, class_names[y_test], label="maybe")


def test_before_after_panels_share_rows_and_limits_exclude_outlier():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(9000, 4)), rng.choice(6, 9000, p=[0.9, *[0.02] * 5])
    X[np.flatnonzero(y == 1)[0]] = 1e6
    class_names = np.array([f"{code}: a rather long name for a class of rows" for code in range(6)])
    figure = plot.before_after(ds.NearMiss(), X, class_names[y], max_points=1200)
    before, after = (
        np.unique(np.vstack([line.get_xydata() for line in axes.lines]), axis=0)
        for axes in figure.axes
    )
    assert_allclose(before, after)
    assert np.ptp(figure.axes[0].get_xlim()) < 20
    figure.canvas.draw()
    assert (
        0
        < figure.legends[0].get_window_extent().x0
        < figure.legends[0].get_window_extent().x1
        < figure.bbox.x1
    )


def test_notebook_displays_one_figure_and_plain_progress(blobs, monkeypatch, capsys):
    monkeypatch.setattr(pyplot, "get_backend", lambda: "module://matplotlib_inline.backend_inline")
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    figure = plot.before_after(ds.TomekLinks(), *blobs)
    assert figure.number in pyplot.get_fignums()  # for pyplot.show
    figure._repr_mimebundle_()  # as a notebook does to display it
    assert figure.number not in pyplot.get_fignums()
    ds.TomekLinks(verbose=True).fit_resample(*blobs)
    assert capsys.readouterr().err.endswith("\rTomekLinks 100%\n")


def test_before_after_preserves_backend_rc_params(blobs, monkeypatch):
    def activate_backend(*args, create_figure=pyplot.figure, **kwargs):
        pyplot.rcParams["interactive"] = True  # as IPython's inline backend does
        return create_figure(*args, **kwargs)

    monkeypatch.setattr(pyplot, "figure", activate_backend)
    with pyplot.rc_context():
        expected = dict(pyplot.rcParams) | {"interactive": True}
        plot.before_after(ds.TomekLinks(), *blobs)
        assert dict(pyplot.rcParams) == expected
