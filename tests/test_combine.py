"""SMOTE followed by cleaning."""

import pytest
import reference
from numpy.testing import assert_array_equal

import downsift as ds


@pytest.mark.parametrize(
    ("chain", "reference_cleaner"),
    [
        (ds.SMOTETomek(random_state=0), lambda D, y: reference.tomek(D, y, {0, 1})),
        (ds.SMOTEENN(random_state=0), lambda D, y: reference.enn(D, y, {0, 1}, 3, "all")),
        (
            ds.SMOTEENN(
                smote=ds.SMOTE(random_state=0),
                enn=ds.EditedNearestNeighbours(sampling_strategy=[1], n_neighbors=5),
            ),
            lambda D, y: reference.enn(D, y, {1}, 5, "all"),
        ),
    ],
)
def test_combined_sampler_equals_smote_then_cleaning(chain, reference_cleaner, blobs):
    X, y = ds.SMOTE(random_state=0).fit_resample(*blobs)
    rows = reference_cleaner(reference.squared_distances(X), y)
    assert len(rows) < len(y)
    assert_array_equal(chain.fit_resample(*blobs)[0], X[rows])
    assert len(chain.sample_indices_) + len(chain.parents_) == len(rows)
