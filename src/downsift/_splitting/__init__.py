"""Splitting rows into training and test sets: stratified, by group, or in time order."""
