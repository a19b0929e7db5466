"""Validate the docstring of every public class, method and function with numpydoc."""

import inspect
import sys
from collections.abc import Iterator
from importlib import import_module

from numpydoc.validate import validate

MODULES = [
    "base",
    "classifier",
    "combine",
    "datasets",
    "ensemble",
    "evaluation",
    "metrics",
    "model_selection",
    "over_sampling",
    "over_sampling.base",
    "pipeline",
    "plot",
    "under_sampling",
    "under_sampling.base",
]
# As in scikit-learn, the summary follows the quotes, an extended summary is optional, and a single
# return value may be named. A class lists its own parameters before the inherited ones.
IGNORED_CHECKS = {"GL01", "ES01", "RT02", "PR03"}
IGNORED_BY_NAME = {"Comparison": {"PR01"}, "SmallestSample": {"PR01"}}  # private constructors
IGNORED_METHOD_CHECKS = IGNORED_CHECKS | {"SA01", "EX01"}  # the class has See Also and Examples


def iterate_public_objects() -> Iterator[tuple[str, set[str]]]:
    """Yield each object's import path, and the checks that do not apply to it."""
    seen_methods = set()
    for module in (import_module(f"downsift.{name}") for name in MODULES):
        for name, value in inspect.getmembers(module, callable):
            is_defined_here = getattr(value, "__module__", None) == module.__name__
            if name not in getattr(module, "__all__", [name] * is_defined_here) or name[0] == "_":
                continue
            yield f"{module.__name__}.{name}", IGNORED_CHECKS | IGNORED_BY_NAME.get(name, set())
            methods = (
                inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else ()
            )
            for method_name, method in methods:
                is_public = method.__module__.startswith("downsift") and method_name[0] != "_"
                if is_public and method not in seen_methods:
                    seen_methods.add(method)
                    yield f"{module.__name__}.{name}.{method_name}", IGNORED_METHOD_CHECKS


if __name__ == "__main__":
    errors = [
        f"{path}: {code} {message}"
        for path, ignored in iterate_public_objects()
        for code, message in validate(path)["errors"]
        if code not in ignored
    ]
    sys.exit("\n".join(errors) or None)
