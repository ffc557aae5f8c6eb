"""Read job traces and node lists, whatever their layout, into checked batches of rows."""
