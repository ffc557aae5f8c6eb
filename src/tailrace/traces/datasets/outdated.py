"""Which datasets of release 1.0 would come out differently today."""

from __future__ import annotations

import re

from tailrace.sdk.contract import Json

# Collectors send a few spans twice. Clients and servers that share ids make up far more of a trace.
_MANY_DUPLICATES = 0.05
_NOT_ZIPKIN = re.compile(r"\.(csv|tsv|parquet|pq|yml)\b", re.IGNORECASE)


def outdated(manifest: Json) -> str | None:
    """A manifest does not name its inputs' formats, so this goes by the marks that the faults leave."""
    may_be_zipkin = any(not _NOT_ZIPKIN.search(file["name"]) for file in manifest["inputs"])
    duplicates = manifest["set_aside"].get("duplicate", 0)
    has_fragments = duplicates and manifest["details"].get("untimed")
    if may_be_zipkin and (has_fragments or duplicates >= _MANY_DUPLICATES * manifest["rows_in"]):
        return (
            "Tailrace 1.0 may have taken parts of Zipkin spans, or servers that share an id, for duplicates"
        )
    return None
