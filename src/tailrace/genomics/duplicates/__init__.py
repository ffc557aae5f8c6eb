"""Find duplicate reads, from a table of read ends that the sort leaves."""
