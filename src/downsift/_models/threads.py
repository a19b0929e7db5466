"""Parallel model fitting that avoids oversubscription by nested thread pools."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sklearn import config_context, get_config

from downsift._parallel import Workers, get_thread_limit, limit_job_threads, resolve_thread_count


def _find_parallel_estimators(estimator: Any) -> list[Any]:
    """Return `estimator` and its nested estimators, keeping only those with `n_jobs`."""
    candidates = [estimator, *estimator.get_params().values()]
    return [
        candidate
        for candidate in candidates
        if hasattr(candidate, "n_jobs") and hasattr(candidate, "fit")
    ]


def get_max_concurrent_fits(estimator: Any, n_threads: int) -> int:
    """Return how many fits can run on `n_threads` threads, given the estimator's `n_jobs`."""
    requested_threads = [
        resolve_thread_count(model.n_jobs)
        for model in _find_parallel_estimators(estimator)
        if model.n_jobs
    ]
    return max(1, n_threads // max(requested_threads, default=1))


@contextmanager
def limit_lightgbm_threads(estimator: Any) -> Iterator[None]:
    """Apply this job's thread limit to LightGBM, which treats `n_jobs=None` as all cores."""
    limit = get_thread_limit()
    models = _find_parallel_estimators(estimator) if limit and "lightgbm" in sys.modules else []
    models = [
        candidate
        for candidate in models
        if candidate.n_jobs is None and isinstance(candidate, sys.modules["lightgbm"].LGBMModel)
    ]
    for model in models:
        model.n_jobs = limit
    try:
        yield
    finally:
        for model in models:
            model.n_jobs = None


def run_tasks[T](tasks: Sequence[Callable[[], T]], n_threads: int, max_concurrent: int) -> list[T]:
    """Run `tasks`, dividing `n_threads` among concurrent ones. Return the results in order."""
    n_jobs = max(1, min(max_concurrent, len(tasks)))
    config = get_config()  # scikit-learn's configuration is thread-local
    results: list[Any] = [None] * len(tasks)

    def run_batch(start: int, stop: int) -> None:
        with config_context(**config), limit_job_threads(n_threads, n_jobs):
            results[start:stop] = [task() for task in tasks[start:stop]]

    with limit_job_threads(n_threads, n_jobs), Workers(n_jobs) as workers:
        workers.run(run_batch, len(tasks))
    return results
