"""Lists are handled in batches of rows, so that memory does not grow with their length."""
