"""Base classes for custom under-samplers."""

from downsift._base.custom_sampler import BaseSampler

__all__ = ["BaseCleaningSampler", "BaseUnderSampler"]


class BaseUnderSampler(BaseSampler):
    """Base class for a custom under-sampler, which implements `_fit_resample(X, y)`.

    Parameters
    ----------
    sampling_strategy : str, float, int, dict or callable, default="auto"
        The classes to resample, as for `RandomUnderSampler`.

    Attributes
    ----------
    sampling_strategy_ : dict
        Maps each target class to the number of rows to keep.

    See Also
    --------
    downsift.base.BaseSampler : The arguments and results of `_fit_resample`.

    Examples
    --------
    >>> class Unchanged(BaseUnderSampler):
    ...     def _fit_resample(self, X, y):
    ...         return X, y
    >>> dict(Unchanged().fit([[0], [1], [2], [3]], [0, 0, 0, 1]).sampling_strategy_)
    {0: 1}
    """

    _sampling_type = "under-sampling"


class BaseCleaningSampler(BaseSampler):
    """Base class for a custom cleaning sampler, which implements `_fit_resample(X, y)`.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes to resample, as for `TomekLinks`.

    Attributes
    ----------
    sampling_strategy_ : dict
        Its keys are the classes to clean.

    See Also
    --------
    downsift.base.BaseSampler : The arguments and results of `_fit_resample`.

    Examples
    --------
    >>> class Unchanged(BaseCleaningSampler):
    ...     def _fit_resample(self, X, y):
    ...         return X, y
    >>> dict(Unchanged().fit([[0], [1], [2], [3]], [0, 0, 0, 1]).sampling_strategy_)
    {0: 1}
    """

    _sampling_type = "clean-sampling"
