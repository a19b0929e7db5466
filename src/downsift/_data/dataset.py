"""The validated input of one call: a table, its labels and their metric spaces."""

import sys
from typing import Any

import numpy as np

from downsift._data.inputs import as_table
from downsift._data.labels import read_labels
from downsift._data.partitioned import PartitionedTable
from downsift._data.preprocessor import DistanceConfig, Preprocessor
from downsift._data.preprocessor_fit import fit_points, fit_preprocessor
from downsift._data.rows import is_pandas, take_rows
from downsift._data.synthetic import SyntheticRows
from downsift._data.table import Source, Table
from downsift._errors import InputError
from downsift._kernels.distance import Points
from downsift._neighbors.index import LocalSpace, Space
from downsift._neighbors.simplify import simplify_points
from downsift._parallel import Workers, limit_job_threads
from downsift._text import warn
lazy from downsift._data.dask_table import persist_inputs

MAX_SINGLETON_CLASSES = 20


def is_dask(data: Any) -> bool:
    return "dask" in sys.modules and hasattr(data, "__dask_graph__")


def _check_index_order(X: Any, y: Any) -> None:
    if not (is_pandas(X) and is_pandas(y)) or X.index.equals(y.index):
        return
    if X.index.nlevels == y.index.nlevels and X.index.isin(y.index).all():
        warn(
            "X and y have the same index labels in another order. Rows are paired by position; "
            "to pair them by label, pass y.loc[X.index]."
        )


class Dataset:
    def __init__(
        self,
        X: Any,
        y: Any,
        workers: Workers,
        config: DistanceConfig | None = None,
        *,
        needs_classes: bool = True,
    ) -> None:
        """Validate X and y. `config` lets a Dask cluster prefetch the column statistics."""
        self.workers = workers
        if (is_y_partitioned := is_dask(y)) or is_dask(X):
            X, y = persist_inputs(X, y, config, workers.progress)
        self.source: Source = X if isinstance(X, Source) else as_table(X)
        self.y = y
        self.labels = y.read_labels() if is_y_partitioned else read_labels(y)
        self.codes = self.labels.codes
        if len(self.codes) != self.source.n_rows:
            raise InputError(
                f"X and y have inconsistent numbers of samples: X has {self.source.n_rows} rows "
                f"and y has {len(self.codes)}. Pass one label per row."
            )
        if needs_classes and not len(self.codes):
            raise InputError("X has no rows (0 samples). Pass rows of at least two classes.")
        if needs_classes and len(self.labels.classes) < 2:
            raise InputError(
                f"y has only one class, {self.labels.get_name(0)!r}. Resampling needs more than 1 "
                "class; check that y is the label column."
            )
        _check_index_order(X, y)
        self.counts = self.labels.counts
        n_singletons = np.count_nonzero(self.counts == 1)
        if n_singletons > max(MAX_SINGLETON_CLASSES, 0.9 * len(self.codes)):
            raise InputError(
                f"y has {len(self.counts):,} distinct values in {len(self.codes):,} rows, so it "
                "is an identifier or a continuous variable. Pass a column of class labels."
            )
        self.rare_class_mask = self.labels.rare_class_mask
        self.minority = self.labels.minority if len(self.codes) else -1
        self._preprocessors: list[tuple[DistanceConfig, Preprocessor]] = []
        self._preprocessed: tuple[DistanceConfig, Preprocessor, Space] | None = None

    @property
    def table(self) -> Table:
        assert isinstance(self.source, Table)
        return self.source

    def find_preprocessor(self, config: DistanceConfig) -> Preprocessor | None:
        """Return the preprocessor that was fitted for `config`, if there is one."""
        return next((fitted for key, fitted in self._preprocessors if key.is_same(config)), None)

    def fit_preprocessor(self, config: DistanceConfig) -> Preprocessor:
        preprocessor = fit_preprocessor(self.source, config)
        self._preprocessors.append((config, preprocessor))
        return preprocessor

    def preprocess(self, config: DistanceConfig) -> tuple[Preprocessor, Space]:
        if self._preprocessed is None or not config.is_same(self._preprocessed[0]):
            if isinstance(self.source, PartitionedTable):
                preprocessor = self.fit_preprocessor(config)
                space: Space = self.source.make_space(preprocessor, self.codes)
            else:
                preprocessor, points = fit_points(self.table, config)
                space = self._build_space(points, preprocessor)
                self._preprocessors.append((config, preprocessor))
            self._preprocessed = (config, preprocessor, space)
        return self._preprocessed[1:]

    def _build_space(self, points: Points, preprocessor: Preprocessor) -> LocalSpace:
        points, scale = simplify_points(points, preprocessor.distance_scale)
        return LocalSpace(points, self.codes, scale, self.workers)

    def set_preprocessor(self, config: DistanceConfig, preprocessor: Preprocessor) -> None:
        """Use a preprocessor that was fitted on another table."""
        space = self._build_space(preprocessor.make_points(self.table), preprocessor)
        self._preprocessed = (config, preprocessor, space)

    def release(self) -> None:
        """Release the cached points, which may be a copy of the entire table."""
        self._preprocessed = None

    def get_space(self, config: DistanceConfig) -> Space:
        return self.preprocess(config)[1]

    def get_local_space(self, config: DistanceConfig) -> LocalSpace:
        space = self.get_space(config)
        assert isinstance(space, LocalSpace), (
            "a sampler without Dask support must set dask_alternative"
        )
        return space

    def build_output(
        self, kept: np.ndarray, synthetic: SyntheticRows | None, interpolated: Any
    ) -> tuple[Any, Any]:
        """Return X and y with the kept rows, then the synthetic rows, in the input containers."""
        if synthetic is None:
            y = self.y.take(kept) if isinstance(self.y, Source) else take_rows(self.y, kept)
        else:
            y = take_rows(self.y, np.concatenate([kept, synthetic.parents]), len(synthetic.parents))
        return self.build_output_rows(kept, synthetic, interpolated), y

    def build_output_rows(
        self, kept: np.ndarray, synthetic: SyntheticRows | None, interpolated: Any
    ) -> Any:
        """Return X with the kept rows, then the synthetic rows, in the input container."""
        self.release()
        if synthetic is None:
            return self.source.take(kept)
        if not len(interpolated) and not synthetic.donors:  # plain copies work for any X
            rows = np.concatenate([kept, synthetic.parents])
            return take_rows(self.table.native, rows, len(synthetic.parents))
        with limit_job_threads(self.workers.threads, 1):
            return self.table.extend(kept, synthetic, interpolated)
