"""What Tailrace keeps: versions and their ledgers, run records, the outbox, pending runs, the catalog."""
