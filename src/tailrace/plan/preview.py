"""`tailrace run --dry-run`: what a run would read and do. Nothing is fetched or published."""

from __future__ import annotations

from dataclasses import replace

from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.plan.decide import Build, Keep, NeedsPerson, Recheck, Skip, decide
from tailrace.plan.observe import Survey
from tailrace.plan.recipes import Request
from tailrace.sdk.direct import direct_job
from tailrace.sdk.errors import InputError
from tailrace.sdk.resources import format_size
from tailrace.sdk.summary import Table

_VERBS = {Skip: "skip", Keep: "keep", Recheck: "check again", Build: "build", NeedsPerson: "needs a person"}


def require_input(survey: Survey, request: Request) -> None:
    """For a person who waits at a terminal: refuse at once if the files are not all there."""
    found, ledger = survey.find_input(request), survey.stored.ledger(request.partition)
    listing = found.listing
    if found.is_fetch_due or ledger.removal or (ledger.held and not request.input and not listing.files):
        return
    if not listing.data and found.request.input:
        raise InputError(listing, "no data here: no such file, or a folder with no files.")
    if not request.force and (reason := listing.incomplete(survey.feed)) and listing.files:
        raise InputError(listing, f"{reason}. Wait for it, or run with --force.")
    if not listing.has_arrived:
        raise survey.source.no_data(request.partition)


def preview(workspace: Workspace, feed: Feed, request: Request) -> list[Table]:
    survey = Survey(workspace, feed)
    require_input(survey, request)
    seen = survey.observe(request)
    if seen.error:
        raise seen.error
    decision = decide(seen.state, request)
    tables = [Table("Decision", ["a run would", "because"], [[_VERBS[type(decision)], decision.detail]])]
    if not (seen.scan and seen.state.has_input):
        return tables
    seen.scan.require_inputs()
    rows = [[file.name, format_size(file.size), "read"] for file in seen.scan.inputs]
    rows += [[file.name, "", "not recognised"] for file in seen.scan.unread]
    tables.append(Table("Files", ["file", "size", "use"], rows))
    if describe := feed.pipeline.preview:
        with direct_job(seen.scan.options, seen.scan.inputs) as job:
            tables += describe(replace(job, unread=seen.scan.unread, partition=request.partition))
    return tables
