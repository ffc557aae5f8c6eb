"""Tell the rest of a data platform what a run did: Airflow's metrics, and OpenLineage if that is
installed.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from airflow.sdk.observability import stats

from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.runner.run import Run
from tailrace.sdk.storage.locations import Location
from tailrace.store.ledger import Review
from tailrace.store.manifest import Manifest
from tailrace.store.stored_feed import StoredFeed
from tailrace.store.versions import made_at


@dataclass(frozen=True)
class Lineage:
    """What a run read and wrote. It is gathered beforehand, since the provider asks from a forked process."""

    inputs: Sequence[tuple[str, str]]
    output: tuple[str, str]
    manifest: Manifest
    review: Review
    is_current: bool

    def for_provider(self) -> Any:
        from airflow.providers.openlineage.extractors import OperatorLineage
        from openlineage.client.event_v2 import InputDataset, OutputDataset
        from openlineage.client.facet_v2 import data_quality_assertions_dataset as quality
        from openlineage.client.facet_v2 import dataset_version_dataset as versions
        from openlineage.client.facet_v2 import output_statistics_output_dataset as statistics

        assertions = [
            quality.Assertion(
                assertion=result.message, success=result.outcome == "passed", column=result.figure
            )
            for result in self.review.results
            if result.outcome != "not checked"
        ]
        facets: dict[str, Any] = {
            "dataQualityAssertions": quality.DataQualityAssertionsDatasetFacet(assertions)
        }
        if self.is_current:
            facets["version"] = versions.DatasetVersionDatasetFacet(
                f"{self.manifest.partition}/{self.manifest.version}"
            )
        sizes = [entry.size for entry in self.manifest.outputs]
        written = statistics.OutputStatisticsOutputDatasetFacet(
            self.manifest.rows_out, sum(sizes), len(sizes)
        )
        output = OutputDataset(*self.output, facets=facets, outputFacets={"outputStatistics": written})
        return OperatorLineage(inputs=[InputDataset(*names) for names in self.inputs], outputs=[output])


def report_run(run: Run) -> Lineage | None:
    """Send the metrics of a run that has just published or held a version, and return its lineage."""
    record, workspace = run.record, run.workspace
    dataset = run.versions.open(record.version or "") if record.state in ("published", "held") else None
    if dataset is None:
        return None
    manifest, prefix, tags = dataset.manifest, f"tailrace.{record.pipeline}", {"feed": record.pipeline}
    stats.incr(f"{prefix}.{record.state}", tags=tags)
    stats.gauge(f"{prefix}.seconds", (record.ended or time.time()) - record.started, tags=tags)
    stats.gauge(f"{prefix}.rows_in", manifest.rows_in, tags=tags)
    stats.gauge(f"{prefix}.rows_out", manifest.rows_out, tags=tags)
    send_age(workspace, run.feed)
    # A chain's input has the name that its source reports as an output, so that a catalog links the two.
    feeds = [] if manifest.source_set_by_hand else list(run.feed.after)
    sources = [str(workspace.published / feed) for feed in feeds] or [manifest.source]
    sources += [manifest.options[option] for option in manifest.side_inputs]
    return Lineage(
        inputs=[_names(workspace.resolve(source)) for source in sources],
        output=_names(workspace.published / record.pipeline),
        manifest=manifest,
        review=run.versions.ledger().versions[manifest.version].review,
        is_current=record.state == "published",
    )


def send_age(workspace: Workspace, feed: Feed) -> None:
    """The time since the feed's newest good period ended; for named partitions, since the newest was made."""
    stored = StoredFeed(workspace, feed.name, feed.period)
    if newest := next((name for name in reversed(stored.periods) if stored.ledger(name).current), None):
        since = feed.period.bounds(newest)[1].timestamp()
    else:
        ledgers = (stored.ledger(name) for name in stored.names)
        since = max(
            (datetime.fromisoformat(made_at(one.current)).timestamp() for one in ledgers if one.current),
            default=0,
        )
    if since:
        stats.gauge(
            f"tailrace.{feed.name}.age_seconds", max(0, time.time() - since), tags={"feed": feed.name}
        )


def _names(location: Location) -> tuple[str, str]:
    """OpenLineage's namespace and name for a folder."""
    if isinstance(location, Path):
        return "file", str(location)
    bucket, _, key = location.path.partition("/")
    return f"{location.protocol}://{bucket}", key or "/"
