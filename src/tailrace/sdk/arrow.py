"""Array helpers that use Arrow. This imports pyarrow."""

from tailrace.core.compute.arrow import (
    find_pairs,
    number_after,
    number_pairs,
    to_arrow,
    to_arrow_text,
    to_numpy,
)

__all__ = ["find_pairs", "number_after", "number_pairs", "to_arrow", "to_arrow_text", "to_numpy"]
