"""These tests need the `parity` extra, which holds scikit-learn at an older release."""

from importlib.util import find_spec

collect_ignore_glob = [] if find_spec("imblearn") else ["*.py"]
