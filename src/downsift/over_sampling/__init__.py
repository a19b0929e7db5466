"""Over-samplers: random duplication, and SMOTE and its variants."""

from downsift.over_sampling._border import ADASYN, SVMSMOTE, BorderlineSMOTE
from downsift.over_sampling._categories import SMOTEN, SMOTENC
from downsift.over_sampling._clusters import KMeansSMOTE
from downsift.over_sampling._random import RandomOverSampler
from downsift.over_sampling._smote import SMOTE

__all__ = [
    "ADASYN",
    "SMOTE",
    "SMOTEN",
    "SMOTENC",
    "SVMSMOTE",
    "BorderlineSMOTE",
    "KMeansSMOTE",
    "RandomOverSampler",
]
