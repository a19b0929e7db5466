"""Local case-control sampling: keep rows in proportion to their predicted minority-class risk.

A pilot model gives each row a risk. The inclusion probability is `min(1, slope * risk + floor)`,
with a slope and a floor for each class.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

UNIFORM_FRACTION = 0.1
CALIBRATION_SAMPLE_SIZE = 50_000  # rows per class used to fit its slope and floor


def fit_inclusion_rule(risks: np.ndarray, fraction: float) -> tuple[float, float]:
    """Return the slope and floor for which `min(1, slope * risk + floor)` has mean `fraction`."""
    if fraction >= 1:
        return 0.0, 1.0
    mean = float(risks.mean(dtype=np.float64))
    slope = (1 - UNIFORM_FRACTION) / mean if mean > 0 else 0.0
    floor = UNIFORM_FRACTION if mean > 0 else 1.0
    weights = slope * risks.astype(np.float64) + floor
    factor = fraction
    n_capped = 0
    while (is_capped := weights * factor >= 1).sum() > n_capped:
        # Redistribute the probability mass above 1 among the uncapped rows.
        n_capped = int(is_capped.sum())
        factor = (fraction * len(risks) - n_capped) / weights[~is_capped].sum()
    return factor * slope, factor * floor


def compute_inclusion_probability(risks: np.ndarray, slopes: Any, floors: Any) -> np.ndarray:
    return np.minimum(1, slopes * risks + floors)


class CaseControlSample(NamedTuple):
    rows: np.ndarray
    probabilities: np.ndarray
    slope: float
    floor: float


def sample_by_risk(
    members: np.ndarray,
    quota: int,
    predict_risks: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> CaseControlSample:
    """Sample each row of one class independently, with its inclusion probability.

    A row is kept if its uniform variate is below that probability. Risks are at most 1, so a row
    whose variate exceeds `slope + floor` is not scored. The slope and floor are fitted on the rows
    with the lowest variates, which are a uniform sample.
    """
    uniforms = rng.random(len(members), np.float32)
    is_sampled = uniforms < CALIBRATION_SAMPLE_SIZE / len(members)
    risks = np.zeros(len(members), np.float32)
    risks[is_sampled] = predict_risks(members[is_sampled])
    slope, floor = fit_inclusion_rule(risks[is_sampled], quota / len(members))
    is_candidate = uniforms < slope + floor
    if (is_unscored := is_candidate & ~is_sampled).any():
        risks[is_unscored] = predict_risks(members[is_unscored])
    scored = np.flatnonzero(is_candidate | is_sampled)
    probabilities = compute_inclusion_probability(risks[scored], np.float64(slope), floor)
    kept = np.flatnonzero(uniforms[scored] < probabilities)
    if quota and not len(kept):  # a small quota can yield no rows; keep at least one
        kept = rng.choice(len(scored), 1, p=probabilities / probabilities.sum())
    return CaseControlSample(members[scored[kept]], probabilities[kept], slope, floor)
