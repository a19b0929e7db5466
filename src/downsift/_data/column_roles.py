"""Selection of the columns used for distances, and of their roles (numeric or categorical)."""

from collections.abc import Collection, Sequence

from downsift._data.columns import is_all_null
from downsift._data.free_text import ONLY_FREE_TEXT_MESSAGE
from downsift._data.preprocessor import DistanceConfig, Preprocessor
from downsift._data.table import Element, Feature, Source, Table
from downsift._data.vectors import get_vector_widths
from downsift._errors import InputError, InputTypeError
from downsift._text import format_items


def get_used_columns(source: Source, config: DistanceConfig) -> Sequence[int]:
    used_columns: Sequence[int] = range(source.n_columns)
    if not used_columns:
        raise InputError(
            f"X has 0 feature(s) (shape=({source.n_rows}, 0)) while a minimum of 1 is required."
        )
    ignored = set(source.locate(config.ignore, "ignore"))
    if config.columns is None:
        ignored.update(source.index_columns)
    else:
        used_columns = source.locate(config.columns, "columns")
    return [column for column in used_columns if column not in ignored] if ignored else used_columns


def _get_vector_widths(table: Table, columns: Sequence[int]) -> list[set[int]]:
    values = [table.column(column) for column in columns]
    return [
        set() if is_all_null(column_values) else get_vector_widths(column_values)
        for column_values in values
    ]


def _expand_vector_columns(
    source: Source, columns: list[int], vector_columns: list[int]
) -> list[Feature]:
    """Return `columns` as features, with each vector column expanded into its elements."""
    features: dict[int, list[Feature]] = {column: [column] for column in columns}
    widths_by_partition = source.map(_get_vector_widths, vector_columns) if vector_columns else []
    for column, *partition_widths in zip(vector_columns, *widths_by_partition, strict=True):
        widths = sorted(set().union(*partition_widths))
        if len(widths) != 1 or not widths[0]:
            raise InputError(
                f"Column {source.get_name(column)!r} holds lists "
                f"of lengths {format_items(widths)}. "
                "Distances require lists of one nonzero length; "
                "pad them, or add the column to ignore."
            )
        features[column] = [Element(column, index) for index in range(widths[0])]
    return [feature for expanded in features.values() for feature in expanded]


def assign_column_roles(
    source: Source, config: DistanceConfig, free_text: Collection[int] = ()
) -> Preprocessor:
    """Return an unfitted preprocessor with the column roles and the standardization flag set."""
    used_columns = get_used_columns(source, config)
    if free_text:
        used_columns = [column for column in used_columns if column not in free_text]
    kinds = source.get_kinds(used_columns)
    declared_categorical = set(source.locate(config.categorical, "categorical"))
    if not set(kinds) - {"empty"}:
        if free_text:
            raise InputError(
                ONLY_FREE_TEXT_MESSAGE.format(format_items([*map(source.get_name, free_text)]))
            )
        raise InputError(
            "No column is left to compute distances on; got "
            f"columns={config.columns!r} and ignore={config.ignore!r} for "
            f"{source.n_columns} column(s) in X."
        )
    cosine = config.metric == "cosine"
    if not declared_categorical and set(kinds) == {"number"}:
        is_all_columns = len(used_columns) == source.n_columns
        return Preprocessor(
            used_columns,
            [],
            used_columns,
            is_all_columns,
            config.scale != "auto" and bool(config.scale),
            cosine,
        )

    kind_by_column = {}
    for column, kind in zip(used_columns, kinds, strict=True):
        if kind == "nested" or kind == ("vector" if column in declared_categorical else "mixed"):
            description = "values of several types" if kind == "mixed" else "lists or structures"
            raise InputTypeError(
                f"Column {source.get_name(column)!r} holds {description}. A column of this "
                "argument must be all strings or all numbers; convert it, or add it to `ignore`."
            )
        kind_by_column[column] = "category" if column in declared_categorical else kind
    has_mixed_kinds = bool(set(kind_by_column.values()) - {"number", "vector", "boolean", "empty"})
    scaled = has_mixed_kinds if config.scale == "auto" else bool(config.scale)

    def select_by_kind(*selected_kinds: str) -> list[int]:
        return [column for column, kind in kind_by_column.items() if kind in selected_kinds]

    interpolated = select_by_kind("number", "vector", "time")
    numeric = select_by_kind("number", "vector", "time", *([] if scaled else ["boolean"]))
    return Preprocessor(
        _expand_vector_columns(source, numeric, select_by_kind("vector")),
        select_by_kind("category", *(["boolean"] if scaled else [])),
        interpolated,
        len(select_by_kind("number", "vector")) == source.n_columns,
        scaled,
        cosine,
        select_by_kind("time"),
    )
