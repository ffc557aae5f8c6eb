"""GPU cluster traces to Kubernetes manifests."""

from tailrace.pods.api import convert
from tailrace.pods.options import PodsOptions

__all__ = ["PodsOptions", "convert"]
