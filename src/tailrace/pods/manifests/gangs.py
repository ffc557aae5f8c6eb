"""Write a job's workers as one group, which a gang scheduler starts all at once or not at all."""

from __future__ import annotations

from typing import Any

from tailrace.pods.batches.columns import JOB_LABEL, LABEL, Batch
from tailrace.pods.manifests.keys import KUEUE_QUEUE, VOLCANO_GROUP
from tailrace.pods.manifests.templating import quoted, strings, whole
from tailrace.pods.options import PodsOptions

_POD_GROUP_VERSIONS = {
    "volcano": "scheduling.volcano.sh/v1beta1",
    "coscheduling": "scheduling.x-k8s.io/v1alpha1",
}
_KUEUE = "kueue.x-k8s.io"


def needs_pod_groups(pods: Batch, options: PodsOptions) -> bool:
    """Kueue has no such object: it counts the pods that carry a group's label."""
    return options.gang in _POD_GROUP_VERSIONS and "workers" in pods


def pod_group_template(jobs: Batch, needed: dict[str, Any], options: PodsOptions) -> dict[str, Any]:
    return {
        "apiVersion": _POD_GROUP_VERSIONS[str(options.gang)],
        "kind": "PodGroup",
        "metadata": {"name": strings(jobs[LABEL + JOB_LABEL]), "namespace": options.namespace},
        "spec": {
            "minMember": whole(jobs["workers"]),
            "minResources": needed,
            "queue": options.queue if options.gang == "volcano" else None,
        },
    }


def join_gang(pods: Batch, metadata: dict[str, Any], spec: dict[str, Any], options: PodsOptions) -> None:
    """Add what ties a pod to its group. The coscheduling plugin reads JOB_LABEL, which every worker has."""
    job = strings(pods[LABEL + JOB_LABEL]) if "workers" in pods else None
    if options.gang == "volcano":
        spec["schedulerName"] = options.scheduler_name or "volcano"
        # Volcano makes a group of one for a pod that names none, in the queue that the pod names.
        lone = {"scheduling.volcano.sh/queue-name": options.queue}
        metadata["annotations"] |= lone if job is None else {VOLCANO_GROUP: job}
    elif options.gang == "kueue":
        metadata["labels"] |= {KUEUE_QUEUE: options.queue, f"{_KUEUE}/pod-group-name": job}
        if job is not None:
            metadata["annotations"][f"{_KUEUE}/pod-group-total-count"] = quoted(pods["workers"])
