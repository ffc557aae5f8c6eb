"""The annotations that are both written and read back."""

GPU_COUNT = "alibabacloud.com/gpu-count"
CREATED = "alibabacloud.com/creation-time"
DELETED = "alibabacloud.com/deletion-time"
RUNNING_TIME = "tailrace/running-time"
KWOK_NODE = "kwok.x-k8s.io/node"
KWOK_STAGE = "pod-complete.stage.kwok.x-k8s.io"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
