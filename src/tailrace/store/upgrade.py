"""Bring what earlier releases stored up to today's formats, as it is loaded. All of it is plain JSON here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from pydantic import AliasChoices

Json = dict[str, Any]

#: A version 1 manifest had one feed for each pipeline, of the same name. Its format stays 1, so it is stale.
MANIFEST_FEED = AliasChoices("feed", "pipeline")


def run_record(values: Json) -> Json:
    """Versions 1 and 2 had flags in place of an action."""
    if values.get("format_version", 3) >= 3:
        return values
    action = "decide" if values.get("starts_afresh") or not values.get("request") else "build"
    action = "cleared" if values.get("was_cleared") else "recheck" if values.get("rechecks") else action
    message = values.get("message", "").removeprefix("waiting: ")
    return {**values, "format_version": 3, "action": action, "message": message}


def fetch_mark(values: Json) -> Json:
    """Version 1 listed names with no checksums, and gave the day of the fetch where 2 gives its time."""
    if values.get("format_version", 2) >= 2:
        return values
    started = f"{values['on']}T00:00" if values["on"] else None
    return {"format_version": 2, "started": started, "files": {name: [] for name in values["files"]}}


def backfill_record(values: Json) -> Json:
    """The days of a version 1 record were Airflow's own runs, which go on and are no longer followed."""
    if values.get("format_version", 2) >= 2:
        return values
    unfollowed = {"state": "skipped", "detail": "it was under way when Tailrace was upgraded."}
    days = [day | unfollowed if day["state"] in ("queued", "running") else day for day in values["days"]]
    return {**values, "format_version": 2, "days": days, "ended": values.get("ended") or values["started"]}


def ledger(values: Json | None, current: str | None, formats: Mapping[str, int]) -> Json | None:
    """A version 1 ledger, or the lack of one in release 1.0, whose manifests all have format 1.

    `current` is what the link names, and `formats` has each stored version's manifest format. The result
    lacks what only manifests say. It is None if there should be a ledger.
    """
    if values is None and any(number > 1 for number in formats.values()):
        return None
    values = values or {}
    changes, reviews = values.get("changes", []), values.get("reviews", {})
    # With no link, the last recorded change is all that tells.
    current = current or (changes[-1]["version"] if changes else max(_without_ledger(formats), default=None))
    history = list(_made_changes(changes, current))
    # What was stored and never committed is known by its absence, so it stays as long as a replaced one.
    states = dict.fromkeys(formats, "dropped")
    states |= {name: "replaced" for name in _without_ledger(formats) if current and name < current}
    since = {}
    for change in reversed(history):
        if replaced := change["replaced"]:
            is_undone = change["action"] == "rolled back"
            states[replaced] = "rolled back" if is_undone else "replaced"
            since[replaced] = datetime.fromisoformat(change["at"]).timestamp()
    if values.get("held") and states.get(values["held"], "dropped") == "dropped":
        states[values["held"]] = "held"
    states |= {current: "current"} if current else {}
    approvers = {change["version"]: change["by"] for change in history if change["action"] == "approved"}
    versions = {
        name: {"state": state, "review": reviews.get(name, {}), "approved_by": approvers.get(name)}
        | ({"since": since[name]} if name in since else {})
        for name, state in states.items()
        if name in formats or state in ("current", "held")
    }
    return {"versions": versions, "changes": history[::-1], "pin": _pin(history)}


def _without_ledger(formats: Mapping[str, int]) -> list[str]:
    return [name for name, number in formats.items() if number == 1]


def _made_changes(changes: list[Json], current: str | None) -> Iterator[Json]:
    """Newest first. A change was recorded before it was made, so one that was cut short may be listed too."""
    for change in reversed(changes):
        if change["version"] == current:
            yield change
            current = change["replaced"]


def _pin(history: list[Json]) -> Json | None:
    for change in history:
        if change["action"] == "rolled back":
            return {"by": change["by"], "at": change["at"], "refused": change.get("refused_inputs", [])}
        if not change.get("is_by_hand"):
            break
    return None
