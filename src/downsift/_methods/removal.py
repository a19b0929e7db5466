"""Tracking of the rows that cleaning methods remove."""

import numpy as np


class Removal:
    """The rows removed so far. A step that would remove a whole class skips that class."""

    def __init__(self, labels: np.ndarray, counts: np.ndarray) -> None:
        self.labels = labels
        self.remaining = counts.copy()
        self.alive = np.ones(len(labels), bool)
        self.steps: list[np.ndarray] = []
        self.protected_classes: set[int] = set()

    def remove(self, rows: np.ndarray) -> np.ndarray:
        """Remove `rows` (distinct, not yet removed) in one step. Return those actually removed."""
        removal_counts = np.bincount(self.labels[rows], minlength=len(self.remaining))
        would_be_empty = (removal_counts == self.remaining) & (removal_counts > 0)
        self.protected_classes.update(np.flatnonzero(would_be_empty).tolist())
        rows = rows[~would_be_empty[self.labels[rows]]]
        self.remaining -= removal_counts * ~would_be_empty
        self.alive[rows] = False
        self.steps.append(rows)
        return rows
