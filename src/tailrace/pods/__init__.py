"""GPU cluster traces to Kubernetes manifests, and to scheduling experiments."""

from tailrace.pods.api import compare_replays, convert, export_slurm, replay, simulate
from tailrace.pods.options import PodsOptions, ReplayOptions

__all__ = ["PodsOptions", "ReplayOptions", "compare_replays", "convert", "export_slurm", "replay", "simulate"]
