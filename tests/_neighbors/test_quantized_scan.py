"""The 8-bit quantized scan is exact, and is used only when it is faster than float32."""

from unittest import mock

import numpy as np
import pytest
import reference
from strategies import DATA_GENERATORS, use_engine

from downsift._kernels.dot8 import INSTRUCTION
from downsift._neighbors.index import DistanceScale, LocalSpace
from downsift._neighbors.points import make_dense_points
from downsift._neighbors.quantized_scan import QuantizedScan
from downsift._parallel import Workers

pytestmark = pytest.mark.skipif(not INSTRUCTION, reason="the processor has no 8-bit products")
WIDE_GENERATORS = {
    "one dominant column": lambda rng, shape: (
        rng.normal(size=shape) * np.where(np.arange(shape[1]), 1, 300)
    ),
    "outliers": lambda rng, shape: rng.normal(size=shape) * rng.pareto(0.7, (shape[0], 1)),
    "near-duplicates": lambda rng, shape: (
        DATA_GENERATORS["duplicates"](rng, shape) + rng.normal(size=shape) * 1e-3
    ),
    "constant rows": lambda rng, shape: np.ones(shape) * rng.normal(size=(shape[0], 1)),
    "full range": lambda rng, shape: np.sign(
        rng.normal(size=shape) + 3 * rng.normal(size=(shape[0], 1))
    ),
    **{name: DATA_GENERATORS[name] for name in ("float32", "identical", "outlier", "tiny")},
}


def build_index(X):
    rows = np.arange(len(X))
    return LocalSpace(make_dense_points(X), rows * 0, DistanceScale(), Workers()).build_index(rows)


def is_exact(style, width, farthest):
    X = WIDE_GENERATORS[style](np.random.default_rng(width), (330, width))
    D = reference.squared_distances(X) * (-1 if farthest else 1)
    np.fill_diagonal(D, np.inf)
    with use_engine("quantized", X):
        index = build_index(X)
        neighbors = index.kneighbors(np.arange(len(X)), 4, farthest=farthest)
    assert index.sub_indexes[0]._engine.quantized_scan
    return np.allclose(neighbors.distances, np.abs(np.sort(D)[:, :4]), rtol=1e-12, atol=0)


@pytest.mark.parametrize("style", WIDE_GENERATORS)
@pytest.mark.parametrize("width", [5, 64, 131, 470])
@pytest.mark.parametrize("farthest", [False, True])
def test_quantized_scan_returns_exact_neighbors(style, width, farthest):
    assert is_exact(style, width, farthest)


@pytest.mark.parametrize("side", ["rows", "queries"])
def test_quantized_scan_is_inexact_without_error_bound(side):
    def quantize_without_error_bound(
        self, points, positions, code_range, original=QuantizedScan._quantize_rows
    ):
        quantized = original(self, points, positions, code_range)
        is_indexed_row = len(positions) % 64 == 0
        quantized.errors[:] *= is_indexed_row != (side == "rows")
        return quantized

    with mock.patch.object(QuantizedScan, "_quantize_rows", quantize_without_error_bound):
        assert not all(is_exact(style, 5, False) for style in WIDE_GENERATORS)


@pytest.mark.skipif(
    not INSTRUCTION or not INSTRUCTION.query_range.offset, reason="the sums have 32 bits"
)
def test_16_bit_sums_overflow_without_group_norm_limit():
    row_range = INSTRUCTION.row_range._replace(max_group_norm=np.inf)
    instruction = INSTRUCTION._replace(row_range=row_range)
    with mock.patch("downsift._neighbors.quantized_scan.INSTRUCTION", instruction):
        assert not is_exact("full range", 131, False)


@pytest.mark.parametrize(("style", "is_used"), [("float32", True), ("one dominant column", False)])
def test_quantized_scan_is_used_only_when_faster(style, is_used):
    index = build_index(WIDE_GENERATORS[style](np.random.default_rng(0), (4000, 100)))
    index.kneighbors(np.arange(2000), 1)
    assert bool(index.sub_indexes[0]._engine.quantized_scan) == is_used
