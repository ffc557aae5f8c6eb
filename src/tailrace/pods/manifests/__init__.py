"""The Kubernetes objects: what they may hold, how they are written, and how they are read back."""
