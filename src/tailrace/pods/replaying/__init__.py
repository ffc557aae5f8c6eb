"""Replay a folder of manifests against a Kubernetes scheduler, and measure what it did."""
