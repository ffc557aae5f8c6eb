"""What lies among downloaded traces and holds no spans: a server's errors, and metrics or logs."""

from __future__ import annotations

import re
from typing import Any

import msgspec

_OTHER_SIGNALS = {
    *("resourceMetrics", "resourceLogs", "resourceProfiles"),  # The collector.
    *("scopeMetrics", "scopeLogs"),  # Java's logging exporters.
    *("resource_metrics", "resource_logs", "severity_number"),  # Python's console exporters, and snake_case.
    *("ScopeMetrics", "ObservedTimestamp"),  # Go's stdout exporters.
}
_SPAN_KEYS = {"id", "spanId", "spanID", "span_id", "spans", "resourceSpans", "batches", "context", "_source"}
_ERROR_KEYS = ("errors", "error", "message")
_MESSAGE_KEYS = ("msg", "message", "reason", "error")


def without_spans(text: memoryview | bytes) -> str | None:
    """For JSON that is no export: its error message, "" if it can simply be skipped, or else None."""
    try:
        document = msgspec.json.decode(text)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    if not isinstance(document, dict):
        return None
    if document.keys() <= {"resource", "schemaUrl"} or _OTHER_SIGNALS & document.keys():
        return ""
    if document.keys() == {"index"}:  # The line before each span in Elasticsearch's bulk format.
        return ""
    if _SPAN_KEYS & document.keys() or document.get("data"):
        return None
    return next((message_of(document[key]) for key in _ERROR_KEYS if document.get(key)), None)


def message_of(error: Any) -> str:
    if isinstance(error, list):
        return "; ".join(map(message_of, error[:3]))
    if isinstance(error, dict):
        return str(next((error[key] for key in _MESSAGE_KEYS if error.get(key)), error))
    return str(error)


def plain_message(page: str) -> str:
    """The words of an error in plain text or HTML."""
    return " ".join(re.sub(r"<[^<>]*>", " ", page).split())
