"""Shared plotting code. Requires Matplotlib."""
