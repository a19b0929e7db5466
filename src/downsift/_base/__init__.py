"""Sampler base classes, parameter validation, result types and the method registry."""
