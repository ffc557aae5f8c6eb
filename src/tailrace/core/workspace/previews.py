"""`tailrace run --dry-run`: what a run would read and do. Nothing is fetched, hashed or written."""

from __future__ import annotations

from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.recipes import InputScan, Request
from tailrace.core.workspace.runner import Run, new_record
from tailrace.sdk.direct import direct_job
from tailrace.sdk.resources import format_size
from tailrace.sdk.summary import Table


def preview(workspace: Workspace, feed: str, request: Request) -> list[Table]:
    run = Run(workspace, new_record(feed, request.partition))
    request, listing = run.require_input(request)
    latest = run.latest()
    scan = InputScan(workspace, run.feed, listing, request, latest.manifest if latest else None)
    scan.require_inputs()
    rows = [[file.name, format_size(file.size), "read"] for file in scan.inputs]
    rows += [[name, "", "not recognised"] for name in scan.not_recognised]
    tables = [Table("Files", ["file", "size", "use"], rows)]
    if describe := run.feed.pipeline.preview:
        with direct_job(scan.options, scan.inputs) as job:
            tables += describe(job)
    return tables
