"""Ensemble classifiers that fit each member on an under-sampled training set.

The four classes that imbalanced-learn also provides accept its parameters, and are uncalibrated
unless `calibrate=True`. `BalanceCascadeClassifier` and `SelfPacedEnsembleClassifier` are calibrated
by default.
"""

from downsift.ensemble._bagging import BalancedBaggingClassifier, EasyEnsembleClassifier
from downsift.ensemble._forest import BalancedRandomForestClassifier
from downsift.ensemble._hard_examples import BalanceCascadeClassifier, SelfPacedEnsembleClassifier
from downsift.ensemble._rusboost import RUSBoostClassifier

__all__ = [
    "BalanceCascadeClassifier",
    "BalancedBaggingClassifier",
    "BalancedRandomForestClassifier",
    "EasyEnsembleClassifier",
    "RUSBoostClassifier",
    "SelfPacedEnsembleClassifier",
]
