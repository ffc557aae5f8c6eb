"""What a pipeline is: its stages, its options and its summary."""
