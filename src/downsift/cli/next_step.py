"""The command or Python code that `compare` and `shrink` suggest running next."""

import dataclasses
import shlex
from collections.abc import Iterable

from downsift._base.registry import METHODS, make_sampler
from downsift._jobs.compare import make_candidate
from downsift._jobs.evaluation import MODELS, EvaluationReport
from downsift._jobs.options import COLUMN_OPTIONS, EvaluationOptions, ShrinkOptions
from downsift._jobs.sampler_setup import needs_weights, takes_option
from downsift._methods.hash_sampling import WEIGHT_COLUMN
from downsift._text import get_terminal_width
from downsift.cli.messages import to_flag
from downsift.evaluation import Comparison, SmallestSample

MAX_SUGGESTED_FOLDS = 10
FILE_OPTIONS = (
    "target", "no_header", "no_quoting", "sheet", "encoding", "separator", "decimal", "date_order",
    "positive", "positive_above", "drop_unlabeled", "groups", "no_groups", "time",
)  # fmt: skip


def _format_flags(options: EvaluationOptions, names: Iterable[str]) -> list[str]:
    """Return shell-quoted flags for the options in `names` that are not at their defaults."""
    flags = []
    for name in names:
        value = getattr(options, name)
        flag = to_flag(name)
        if isinstance(value, bool):
            is_set = value != (name == "scale")
            flags += [flag.replace("scale", "no-scale")] * is_set
        elif value is not None and value != getattr(type(options), name, None):
            values = value if isinstance(value, list) else [value]
            flags += [f"{flag} {shlex.quote(str(item))}" for item in values]
    return flags


def _wrap_code(start: str, arguments: list[str], continuation: str) -> str:
    """Append `arguments` to `start`, wrapping only between them so that the code stays valid."""
    width = (get_terminal_width() or 100) - 5
    lines = [start]
    for argument in arguments:
        if len(lines[-1]) + 1 + len(argument) > width:
            lines.append("   ")
        lines[-1] += argument if lines[-1].endswith("(") else f" {argument}"
    return f"{continuation}\n".join(lines)


def _format_command(name: str, options: EvaluationOptions, flags: list[str]) -> str:
    start = f"downsift {name} {shlex.quote(str(options.data))}"
    return _wrap_code(start, [*_format_flags(options, FILE_OPTIONS), *flags], " \\")


def format_invocation(name: str, options: EvaluationOptions, *added_flags: str) -> str:
    """Return a command that repeats the run that `options` describes, without its output files."""
    omitted = {"data", "force", "jobs", "output", "plot", "report", *FILE_OPTIONS}
    names = [field.name for field in dataclasses.fields(options) if field.name not in omitted]
    return _format_command(name, options, [*_format_flags(options, names), *added_flags])


def _format_python(report: EvaluationReport[Comparison], options: EvaluationOptions) -> str:
    result = report.result
    imports = ["import downsift"]
    samplers = "{}"
    if result.winner:
        samplers = (
            f"{{{result.winner!r}: downsift.{make_candidate(result.winner, options.seed)!r}}}"
        )
    arguments = ["X", "y", " ".join(samplers.split())]
    if (model := MODELS[options.model]) is not None:
        imports.append(
            f"from sklearn.{model.__module__.split('.')[1]} import {type(model).__name__}"
        )
        arguments.append(repr(model))
    inputs = "X: the columns used; y: the labels"
    if options.has_derived_classes:
        inputs += ", as 'positive' or 'negative'"
    if options.groups:
        inputs += f"; groups: {options.groups!r}"
        arguments.append("groups=groups")
    if options.no_groups:
        arguments.append("allow_repeated_ids=True")
    if options.time:
        inputs += f", both sorted by {options.time!r}"
        imports.append("from sklearn.model_selection import TimeSeriesSplit")
        arguments.append(f"cv=TimeSeriesSplit({options.cv})")
    if report.categorical:
        arguments.append(f"categorical={report.categorical!r}")
    arguments += [f"scale={options.scale is not False}", f"metric={options.metric!r}"]
    targets = {name: getattr(options, name) for name in ("budget", "min_precision", "cost_ratio")}
    target = "".join(f", {name}={value}" for name, value in targets.items() if value is not None)
    call = _wrap_code("result = downsift.compare(", [f"{argument}," for argument in arguments], "")
    return "\n".join(
        [
            f"# {inputs}.",
            *imports,
            f"{call[:-1]})",
            f"model = result.refit({result.best!r}{target})",
        ]
    )


def suggest_after_compare(report: EvaluationReport[Comparison], options: EvaluationOptions) -> str:
    result = report.result
    repeated_flags = _format_flags(
        options,
        (
            *COLUMN_OPTIONS,
            "methods",
            "model",
            "metric",
            "budget",
            "min_precision",
            "cost_ratio",
            "seed",
        ),
    )
    if result.is_at_chance:
        return result.next_step
    if result.leaking_column is not None:
        return _format_command(
            "compare", options, [*repeated_flags, f"--ignore {shlex.quote(result.leaking_column)}"]
        )
    # With `time`, more folds would make each fold smaller.
    if result.needs_more_folds and options.cv < MAX_SUGGESTED_FOLDS and not options.time:
        return _format_command("compare", options, [*repeated_flags, f"--cv {MAX_SUGGESTED_FOLDS}"])
    # An ensemble has no output file, and a resampled file lacks the calibration that Brier needs.
    if result.winner not in METHODS or options.metric == "brier":
        return _format_python(report, options)
    stem = options.data.name.partition(".")[0]
    outputs = (shlex.quote(f"{stem}-{part}{report.output_suffix}") for part in ("train", "test"))
    flags = [f"--method {result.winner}", "--test-size 0.2"]
    flags += map("{} {}".format, ("--output", "--test-output"), outputs, strict=True)
    flags += _format_flags(
        options,
        COLUMN_OPTIONS
        if takes_option(make_sampler(result.winner, 0), "ignore")
        else ["categorical"],
    )
    flags += ["--probability-column kept_with"] * needs_weights(result.winner)
    return _format_command("resample", options, flags)


def suggest_after_shrink(report: EvaluationReport[SmallestSample], options: ShrinkOptions) -> str:
    result = report.result
    if result.leaking_column is not None:
        return format_invocation(
            "shrink", options, f"--ignore {shlex.quote(result.leaking_column)}"
        )
    if result.sampler is None and report.fields["searched_rows"] < report.fields["file_rows"]:
        max_rows = min(4 * report.fields["searched_rows"], report.fields["file_rows"])
        return format_invocation("shrink", dataclasses.replace(options, max_rows=max_rows))
    if result.sampler is None:
        return "Train on all rows."
    if options.output:
        return (
            f"Train on {options.output}. Pass its {WEIGHT_COLUMN} column as the sample weights, "
            "never as a feature."
        )
    output = shlex.quote(f"{options.data.name.partition('.')[0]}-sample{report.output_suffix}")
    return format_invocation("shrink", options, f"--output {output}")
