"""The separation study."""

import numpy as np

from downsift.evaluation import study


def test_energy_distance():
    assert (
        study.compute_energy_distance(np.array([[0.0], [2.0]]), np.array([[1.0]])) == 2 * 1 - 1 - 0
    )
