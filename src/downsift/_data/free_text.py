"""Detection of free-text columns, whose values are mostly unique and so useless as categories."""

import pyarrow as pa
import pyarrow.compute as pc

MIN_DISTINCT_VALUES = 10
MIN_WORD_COUNT = 3
MAX_SAMPLED_VALUES = 1000
# In scripts without spaces, every two characters count as one word.
_WORD_PATTERN = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}|[^\s\p{Han}]*[\pL\pN][^\s\p{Han}]*"

ONLY_FREE_TEXT_MESSAGE = (
    "No column is left to compute distances on: {} is free text, which is not a category. Convert "
    "it to numeric features first, with TF-IDF or sentence embeddings."
)


def is_free_text(distinct: pa.Array, n_present: int) -> bool:
    """Return whether a column's values are mostly unique and mostly have several words."""
    if not (pa.types.is_string(distinct.type) or pa.types.is_large_string(distinct.type)):
        return False
    n_distinct = len(distinct) - distinct.null_count
    if n_distinct < MIN_DISTINCT_VALUES or 2 * n_distinct <= n_present:
        return False
    sample = distinct.take(
        list(range(0, len(distinct), len(distinct) // MAX_SAMPLED_VALUES + 1))
    ).drop_null()
    # Exclude values without letters, such as dates and phone numbers.
    sample = pc.filter(sample, pc.match_substring_regex(sample, r"\pL"))
    word_counts = pc.count_substring_regex(sample, _WORD_PATTERN).to_numpy()
    return bool(
        2 * (word_counts >= MIN_WORD_COUNT).sum()
        >= n_distinct / (len(distinct) // MAX_SAMPLED_VALUES + 1)
    )
