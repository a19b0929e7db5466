"""Checks of a table for id columns, label leakage and duplicate rows."""
