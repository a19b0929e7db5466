"""Validation of a method's options against its sampler class, and configuration of the sampler."""

from collections.abc import Collection
from typing import Any

from downsift._base import strategy
from downsift._base.registry import ENSEMBLES, HASH_METHOD, METHODS, make_sampler
from downsift._base.sampler import Sampler
from downsift._base.tags import get_sampler_tags
from downsift._errors import InputError, InvalidParameterError
from downsift._jobs.options import COLUMN_OPTIONS, SAMPLER_PARAMETERS, SIZE_OPTIONS, ResampleOptions
from downsift._text import format_suggestion

_METHOD_OPTIONS = (
    *SIZE_OPTIONS, "columns", "ignore", "scale", "classes", "by", "exact",
    "caliper", "cases", "probability_column", "scheduler",
)  # fmt: skip


def _find_parameter(sampler: Sampler, option: str) -> str | None:
    tags = get_sampler_tags(sampler)
    names = {*sampler.get_params(deep=False), *tags.step_parameters} - tags.unused_parameters
    return next((name for name in SAMPLER_PARAMETERS.get(option, [option]) if name in names), None)


def takes_option(sampler: Sampler, option: str) -> bool:
    tags = get_sampler_tags(sampler)
    if option in (*SIZE_OPTIONS, "classes"):
        has_effect = option == "classes" or tags.sampling_type != "clean-sampling"
        return has_effect and takes_option(sampler, "sampling_strategy")
    if option == "probability_column":
        return tags.inclusion != "unknown"
    if option == "scheduler":
        return tags.dask_alternative is None
    return _find_parameter(sampler, option) is not None


def needs_weights(method: str) -> bool:
    """Return whether `method` keeps rows with unequal probabilities, which requires weights."""
    return get_sampler_tags(make_sampler(method, 0)).inclusion_varies


def resolve_method(name: str, known_methods: Collection[str] = METHODS) -> str:
    if name.lower() in known_methods:
        return name.lower()
    if name.lower() == HASH_METHOD:
        raise InputError("compare does not take the method hash. It scores as random does.")
    if name.lower() in ENSEMBLES:
        raise InputError(
            f"`method` must be a sampler; got the ensemble classifier {name!r}. "
            "Evaluate it with 'downsift compare'."
        )
    raise InputError(
        f"There is no method {name!r}.{format_suggestion(name, known_methods)} "
        "See 'downsift methods'."
    )


def check_method_options(options: ResampleOptions) -> None:
    method = options.method
    for option in ("key", "keep_rate", "allow_missing_class"):
        if getattr(options, option):
            raise InputError(f"The method {method} does not take `{option}`. Only hash does.")
    sampler = make_sampler(method, 0)
    for option in ("balance", "match_details"):
        if getattr(options, option) and not get_sampler_tags(sampler).matches:
            raise InputError(f"The method {method} does not take `{option}`. Only match does.")
    values = {name: getattr(options, name) for name in _METHOD_OPTIONS}
    values.update(options.sampler_options)
    for option, value in values.items():
        affects_plot = options.plot and option in COLUMN_OPTIONS
        if value is None or affects_plot or takes_option(sampler, option):
            continue
        name = "scale=False" if option == "scale" and not value else option
        methods = ", ".join(
            other for other in METHODS if takes_option(make_sampler(other, 0), option)
        )
        raise InputError(f"The method {method} does not take `{name}`. These do: {methods}.")
    if needs_weights(method) and options.probability_column is None:
        raise InputError(
            f"{method} keeps rows with unequal probabilities, so a model is biased unless it is "
            "weighted by their inverses. Add `probability_column=NAME` to write them."
        )


def find_label(text: str, classes: list[Any]) -> Any:
    for normalize in (str, str.casefold):
        for label in classes:
            if normalize(text.strip().removesuffix(".0")) == normalize(
                str(label).removesuffix(".0")
            ):
                return label
    hint = format_suggestion(text, classes) or f" Its classes include {classes[:10]}."
    raise InputError(f"The file has no class {text!r}.{hint}")


def _parse_counts(entries: Collection[str], classes: list[Any]) -> dict[Any, int]:
    names = set(map(str, classes))
    counts: dict[Any, int] = {}
    for entry in entries:
        for pair in [entry] if entry.rpartition("=")[0] in names else entry.split(","):
            label, equals, count = pair.rpartition("=")
            if not equals or not count.strip().isdecimal():
                raise InputError(f"`counts` takes pairs such as no=500,yes=100; got {pair!r}.")
            if counts.setdefault(find_label(label, classes), int(count)) != int(count):
                raise InputError(f"`counts` names the class {label!r} twice.")
    return counts


def _make_strategy(options: ResampleOptions, sampler: Sampler, classes: list[Any]) -> Any:
    if options.counts:
        return _parse_counts(options.counts, classes)
    if not options.classes:
        return options.per_class or options.ratio or "auto"
    sampling_type = get_sampler_tags(sampler).sampling_type
    keywords = (
        strategy.OVER_SAMPLING_STRATEGIES
        if sampling_type == "over-sampling"
        else strategy.UNDER_SAMPLING_STRATEGIES
    )
    names = set(map(str, classes))
    first, *rest = options.classes
    if not rest and first.replace("-", " ") in keywords and first not in names:
        return first.replace("-", " ")
    if sampling_type != "clean-sampling":
        allowed = ", ".join(keyword.replace(" ", "-") for keyword in keywords[1:])
        raise InputError(
            f"With {options.method}, `classes` takes one of {allowed}; got {first!r}. "
            "To name classes, use `counts`."
        )
    entries = ([entry] if entry in names else entry.split(",") for entry in options.classes)
    return [find_label(name, classes) for entry in entries for name in entry]


def configure_sampler(
    sampler: Sampler, options: ResampleOptions, classes: list[Any], **parameters: Any
) -> None:
    """Set `parameters` and those that `options` describes, and validate them."""
    option_names = {}
    for option, value in options.sampler_options.items():
        if value is not None and (name := _find_parameter(sampler, option)):
            parameters[name] = value
            option_names[name] = option
    if takes_option(sampler, "sampling_strategy"):
        parameters["sampling_strategy"] = _make_strategy(options, sampler, classes)
    sampler._set_options(**parameters)
    try:
        sampler._check_parameters()
    except InvalidParameterError as error:
        raise InputError(f"`{option_names.get(error.name, error.name)}` {error.problem}") from None
