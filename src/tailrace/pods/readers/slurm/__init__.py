"""Read jobs from `sacct`, and nodes from `sinfo` and `scontrol`."""
