"""The base class for custom over-samplers."""

from downsift._base.custom_sampler import BaseSampler

__all__ = ["BaseOverSampler"]


class BaseOverSampler(BaseSampler):
    """Base class for a custom over-sampler, which implements `_fit_resample(X, y)`.

    Parameters
    ----------
    sampling_strategy : str, float, int, dict or callable, default="auto"
        The classes to resample, as for `RandomOverSampler`.

    Attributes
    ----------
    sampling_strategy_ : dict
        Maps each target class to the number of rows to add.

    See Also
    --------
    downsift.base.BaseSampler : The arguments and results of `_fit_resample`.

    Examples
    --------
    >>> class Unchanged(BaseOverSampler):
    ...     def _fit_resample(self, X, y):
    ...         return X, y
    >>> dict(Unchanged().fit([[0], [1], [2], [3]], [0, 0, 0, 1]).sampling_strategy_)
    {1: 2}
    """

    _sampling_type = "over-sampling"
