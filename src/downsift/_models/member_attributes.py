"""The fitted attributes that a classifier averages over its members."""

from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from downsift._models.chain import is_sampler
from downsift._models.fit_params import get_final_step
from downsift._models.fitted_pipeline import FittedPipeline
from downsift._models.table_encoder import TableEncoder


class MemberAttributesMixin:
    _shared_encoder: TableEncoder | None
    _n_model_features: int  # the width of the members' input

    @property
    def _members(self) -> list[FittedPipeline]:
        raise NotImplementedError

    def _get_member_weights(self) -> np.ndarray | None:
        return None

    def _get_member_attribute(self, member: FittedPipeline, name: str) -> np.ndarray:
        value = np.asarray(getattr(get_final_step(member.estimator), name))
        if name != "intercept_" and member.columns is not None:
            value = value @ (member.columns[:, None] == np.arange(self._n_model_features))
        encoder = member.encoder or self._shared_encoder
        if name == "feature_importances_" and encoder:
            return encoder.sum_by_input_column(value)
        return value

    def _average_attribute(self, name: str) -> np.ndarray:
        check_is_fitted(self, "calibration_")
        members = self._members
        one_to_one: Any = (OneToOneFeatureMixin, *[TableEncoder] * (name != "coef_"))
        steps = members[0].samplers if len(members) > 1 else ()
        if not all(is_sampler(step) or isinstance(step, one_to_one) for step in steps):
            raise AttributeError(
                f"Cannot average {name}: each member's transformers may output different columns."
            )
        values = [self._get_member_attribute(member, name) for member in members]
        if len({value.shape for value in values}) > 1:
            raise AttributeError(f"Cannot average {name}: its shape differs between members.")
        return np.average(values, axis=0, weights=self._get_member_weights())

    @property
    def feature_importances_(self) -> np.ndarray:
        """Mean of the members' feature importances, for each column of `X`."""
        return self._average_attribute("feature_importances_")

    @property
    def coef_(self) -> np.ndarray:
        """Mean of the members' coefficients."""
        return self._average_attribute("coef_")

    @property
    def intercept_(self) -> np.ndarray:
        """Mean of the members' intercepts."""
        return self._average_attribute("intercept_")
