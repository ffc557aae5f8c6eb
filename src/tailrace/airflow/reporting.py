"""Tell the rest of a data platform what a run did: Airflow's metrics, and OpenLineage if that is
installed.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk.observability import stats

from tailrace.core.workspace.earlier_days import EarlierDays
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.ledger import Review
from tailrace.core.workspace.manifest import Manifest
from tailrace.core.workspace.publishing import PartitionVersions, list_current
from tailrace.core.workspace.runner import Run
from tailrace.sdk.partitions import as_day
from tailrace.sdk.storage.locations import Location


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
    send_age(workspace, record.pipeline)
    # A chain's input has the name that its source reports as an output, so that a catalog links the two.
    after = None if manifest.source_set_by_hand else run.feed.after
    sources = [workspace.published / after if after else manifest.source]
    sources += [manifest.options[option] for option in manifest.side_inputs]
    return Lineage(
        inputs=[_names(workspace.resolve(source)) for source in sources],
        output=_names(workspace.published / record.pipeline),
        manifest=manifest,
        review=run.versions.ledger().reviews.get(manifest.version) or Review(),
        is_current=record.state == "published",
    )


def send_age(workspace: Workspace, feed: str) -> None:
    """The time since the feed's newest good day ended; for named partitions, since the newest was made."""
    names = list_current(workspace.published / feed)
    if any(map(as_day, names)):
        good = EarlierDays(workspace, workspace.feed(feed), date.max.isoformat(), count=1).good
        if not good:
            return
        since = workspace.start_of(date.fromisoformat(good[0].manifest.partition) + timedelta(days=1))
    elif datasets := list(
        filter(None, (PartitionVersions(workspace.published, feed, n).current() for n in names))
    ):
        since = max(datetime.fromisoformat(dataset.manifest.published_at) for dataset in datasets)
    else:
        return
    stats.gauge(f"tailrace.{feed}.age_seconds", max(0, time.time() - since.timestamp()), tags={"feed": feed})


def _names(location: Location) -> tuple[str, str]:
    """OpenLineage's namespace and name for a folder."""
    if isinstance(location, Path):
        return "file", str(location)
    bucket, _, key = location.path.partition("/")
    return f"{location.protocol}://{bucket}", key or "/"
