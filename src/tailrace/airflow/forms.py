"""A pipeline's trigger form, made from its options, and what was typed into it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airflow.sdk import Context, Param

from tailrace.airflow.workspace import current_feeds
from tailrace.config.feed import Feed
from tailrace.config.settings import is_set
from tailrace.config.workspace import Workspace
from tailrace.plan.listing import OPTIONS_FILE, Listing
from tailrace.sdk.contract import Pipeline
from tailrace.sdk.errors import UsageError
from tailrace.sdk.options import COMMON_OPTIONS, OptionInfo, unknown_key
from tailrace.sdk.storage.locations import locate
from tailrace.sdk.summary import heading
from tailrace.sdk.yaml_files import read_mapping

_JSON_TYPES: dict[type, list[str]] = {
    # With "string" first, the form draws a list that can stay empty, where a switch could not.
    bool: ["string", "boolean"],
    int: ["integer"],
    float: ["number"],
    str: ["string"],
    list: ["array"],
    dict: ["object"],
}

# The form's list can show only a choice that is text, while programs send real booleans. The form reads
# `enum`. Validation follows `$ref`, beside which draft 7 of JSON Schema ignores every other keyword.
_YES_OR_NO = {
    "enum": [None, "true", "false"],
    "values_display": {"null": "Not set here", "true": "Yes", "false": "No"},
    "$schema": "http://json-schema.org/draft-07/schema#",
    "$ref": "#/definitions/accepted",
    "definitions": {"accepted": {"enum": [None, "true", "false", True, False]}},
}
_OPTIONS_SECTION = "Options (an empty one keeps this partition's earlier choice, or else the settings)"


def form_params(pipeline: str) -> dict[str, Param]:
    """The `params` of a DAG whose tasks have `use_form=True`."""
    return _params(current_feeds().require(pipeline))


def _params(feed: Feed) -> dict[str, Param]:
    options = feed.pipeline.options.describe()
    refetch = Param(
        False, type="boolean", title="Fetch again", description="Run the feed's fetch command again."
    )
    return {
        "partition": Param(
            None,
            type=["null", "string"],
            title="Partition",
            description="A date such as 2026-01-31, or a name. Empty: the logical date if that is before"
            " today, otherwise the latest day that has files.",
        ),
        "input": Param(
            None,
            type=["null", "string"],
            title="Input",
            description="A file, folder or URL to read in place of the feed's own files. It must lie in the"
            " workspace or in an allowed root.",
        ),
        "force": Param(
            False, type="boolean", title="Force", description="Recompute even if nothing changed."
        ),
        "reset_options": Param(
            False,
            type="boolean",
            title="Reset options",
            description="Forget the options that earlier runs of this partition set manually, so that empty"
            " fields follow the settings again.",
        ),
        **({"refetch": refetch} if feed.fetch else {}),
        **{info.name: _field(info) for info in options if info.in_form},
    }


def _field(info: OptionInfo) -> Param:
    schema: dict[str, Any] = {"type": ["null", *_JSON_TYPES[info.kind]]}
    if info.kind is bool:
        schema |= _YES_OR_NO
    elif info.choices:
        schema |= {"enum": [None, *info.choices], "values_display": {"null": "Not set here"}}
    if info.kind is list:
        schema["items"] = {"type": "string"}
    default = f" Default: {info.default}." if is_set(info.default) else ""
    return Param(
        None,
        title=heading(info.name),
        description=info.description.replace("`", "") + default,  # Airflow's form shows it as plain text.
        section="Resources" if info.name in COMMON_OPTIONS - {"accept"} else _OPTIONS_SECTION,
        **schema,
    )


def read_form(workspace: Workspace, feed: Feed, context: Context) -> dict[str, Any]:
    """The fields that were filled in, with their paths checked and made absolute."""
    refuse_unknown_keys(context)
    pipeline = feed.pipeline
    typed = {key: _tidied(key, context["params"].get(key)) for key in _params(feed)}
    values = {key: value for key, value in typed.items() if is_set(value)}
    paths = [info.name for info in pipeline.options.describe() if info.is_path]
    for key in values.keys() & {"input", *paths}:
        values[key] = str(allowed_listing(workspace, values[key]).source)
    if "input" in values:
        _check_options_file(workspace, Listing(locate(values["input"])), pipeline)
    return values


def _tidied(key: str, value: Any) -> Any:
    if isinstance(value, list):  # The form gives an item for each line, also for an empty last one.
        return [item for item in value if str(item).strip()]
    return value.strip() if key in ("partition", "input") and value else value


def refuse_unknown_keys(context: Context) -> None:
    """Airflow accepts any key, which would hide a misspelling and open options that are not for the form."""
    declared = context["dag"].params.keys()
    for key in (context["dag_run"].conf or {}).keys() - {
        *declared,
        "openlineage",
    }:  # That provider adds its key.
        raise UsageError(f"the run's configuration: {unknown_key(key, declared)}")


def allowed_listing(workspace: Workspace, typed: str) -> Listing:
    """A folder that is allowed may still hold a link to one that is not."""
    listing = Listing(workspace.allowed(typed))
    for file in listing.files:
        if isinstance(file.path, Path):
            workspace.allowed(str(file.path))
    return listing


def _check_options_file(workspace: Workspace, listing: Listing, pipeline: Pipeline[Any]) -> None:
    """Outside landing, an options file is no more trusted than the form that named its folder."""
    if listing.is_file or workspace.is_landed(listing.source):
        return
    for file in listing.files:
        values: Mapping[str, Any] = read_mapping(file.path) if file.name == OPTIONS_FILE else {}
        for info in (info for info in pipeline.options.describe() if is_set(values.get(info.name))):
            if not info.in_form:
                raise UsageError(f"{file.path}: {info.name} can be set only in landing or in the settings.")
            if info.is_path and isinstance(values[info.name], str):
                allowed_listing(workspace, str(locate(values[info.name], listing.source)))
