"""A pipeline as a task group, with one mapped task for each shard."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from airflow.sdk import BaseOperator, TaskGroup, TriggerRule

from tailrace.airflow.assets import asset_of
from tailrace.airflow.records import RunKey
from tailrace.airflow.steps import Plan, Prepare, Publish, Shards
from tailrace.airflow.workspace import current_feeds
from tailrace.sdk.lazy import import_extra

# A stage with no shards is skipped, and must not take the rest with it. A day with no data must.
_UNLESS_ALL_SKIPPED = TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS


def pipeline_tasks(
    pipeline: str,
    *,
    group_id: str | None = None,
    partition: str | None = None,
    input: str | None = None,
    options: Mapping[str, Any] | None = None,
    force: bool = False,
    use_form: bool = False,
) -> TaskGroup:
    """Add a feed's tasks to the current DAG. The arguments are `PipelineOperator`'s.

    The task `<group_id>.publish` returns the result. The group's id is the feed's name by default.
    """
    feeds = current_feeds()
    declared, settings = feeds.require(pipeline).pipeline, feeds.settings
    sources = [asset_of(source) for source in feeds.require(pipeline).after]
    with TaskGroup(group_id or pipeline, tooltip=declared.description) as group:
        shared = _shared_arguments(pipeline, group, settings.queues.get(pipeline))
        pool: dict[str, Any] = {"pool": settings.pools[pipeline]} if pipeline in settings.pools else {}
        chosen: dict[str, Any] = {"partition": partition, "input": input, "options": options, "force": force}
        prepare = Prepare(task_id="prepare", use_form=use_form, inlets=sources, **chosen, **shared)
        plan: BaseOperator = prepare
        before: list[Any] = []
        for stage in declared.stages:
            if before:
                plan = Plan(
                    task_id=f"plan_{stage.name}", stage=stage.name, trigger_rule=_UNLESS_ALL_SKIPPED, **shared
                )
                plan.set_upstream(before)
            configs = settings.executor_config
            config = configs.get(f"{pipeline}.{stage.name}") or configs.get(pipeline)
            own = pool | ({"executor_config": _executor_config(config)} if config else {})
            mapped = Shards.partial(task_id=stage.name, stage=stage.name, **own, **shared)
            before = [mapped.expand(shards=plan.output), plan]
        asset = asset_of(pipeline)
        publish = Publish(task_id="publish", trigger_rule=_UNLESS_ALL_SKIPPED, outlets=[asset], **shared)
        publish.set_upstream([before[0], prepare])
    return group


def _executor_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """KubernetesExecutor takes `pod_override` only as an object, which the settings give as a manifest."""
    if "pod_override" not in config:
        return dict(config)
    client = import_extra("kubernetes.client", "replay", "pod_override in executor_config")
    return {
        **config,
        "pod_override": client.ApiClient().deserialize(
            json.dumps(config["pod_override"]), "V1Pod", "application/json"
        ),
    }


def _shared_arguments(pipeline: str, group: TaskGroup, queue: str | None) -> dict[str, Any]:
    key = RunKey(pipeline, str(group.group_id))
    shared: dict[str, Any] = {"pipeline": pipeline, "group": key.owner}
    inherited = {**group.dag.default_args, **group.default_args}
    for name, callback in (("on_failure_callback", key.on_failure), ("on_retry_callback", key.on_retry)):
        theirs = inherited.get(name) or []
        shared[name] = [callback, *(theirs if isinstance(theirs, list) else [theirs])]
    return shared | {"queue": queue} if queue else shared
