"""The errors that the caller's data or parameters cause. Any other exception is a bug.

A message names a parameter in backticks, as `name` or `name=value`. The command line replaces
those by its flags.
"""


class InputError(ValueError):
    """Invalid data, file or option."""


class InputTypeError(InputError, TypeError):
    """Input of an unsupported type."""


class InvalidParameterError(InputTypeError):
    """An invalid parameter. Like scikit-learn's, it is a ValueError and a TypeError."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name = name
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.name} {self.problem}"


class MissingDependencyError(InputError, ImportError):
    """A feature needs a package from one of downsift's extras."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f"{feature} needs the {extra!r} extra. Install downsift[{extra}].")
