"""The two files that the HKUST simulator is started with."""

from __future__ import annotations

from typing import Any

from tailrace.pods.manifests.yaml_text import dump

CONFIG_SUFFIXES = (".simon.yaml", ".scheduler.yaml")

#: The simulator gives this name to pods that ask for no scheduler.
_DEFAULT_SCHEDULER = "simon-scheduler"
_GPU_PLUGIN = "Open-Gpu-Share"
_POLICY = "FGDScore"


def configs(folder: str, scheduler_name: str | None) -> dict[str, str]:
    """By file name. They lie beside the folder, because the simulator loads every YAML file inside it."""
    cluster: dict[str, Any] = {
        "apiVersion": "simon/v1alpha1",
        "kind": "Config",
        "metadata": {"name": "tailrace"},
        "spec": {"cluster": {"customConfig": folder}},
    }
    scheduler: dict[str, Any] = {
        "apiVersion": "kubescheduler.config.k8s.io/v1beta1",
        "kind": "KubeSchedulerConfiguration",
        "percentageOfNodesToScore": 100,
        # The simulator would wait for ever for a pod whose scheduler name no profile has.
        "profiles": [_profile(scheduler_name or _DEFAULT_SCHEDULER)],
    }
    return {
        folder + suffix: dump(config)
        for suffix, config in zip(CONFIG_SUFFIXES, (cluster, scheduler), strict=True)
    }


def _profile(name: str) -> dict[str, Any]:
    """Place pods by fragmentation gradient descent alone, which is the simulator's own policy."""

    def plugins(*names: str) -> list[dict[str, Any]]:
        return [{"name": name} for name in names]

    scoring = {"dimExtMethod": "share", "normMethod": "max"}
    return {
        "schedulerName": name,
        "plugins": {
            "filter": {"enabled": plugins(_GPU_PLUGIN)},
            "score": {"disabled": plugins("*"), "enabled": [{"name": _POLICY, "weight": 1000}]},
            "reserve": {"enabled": plugins(_GPU_PLUGIN)},
            "bind": {"disabled": plugins("DefaultBinder"), "enabled": plugins("Simon")},
        },
        "pluginConfig": [
            {"name": _POLICY, "args": scoring},
            {"name": _GPU_PLUGIN, "args": scoring | {"gpuSelMethod": _POLICY}},
        ],
    }
