"""Fitting models to resampled rows, and calibrating their probabilities."""
