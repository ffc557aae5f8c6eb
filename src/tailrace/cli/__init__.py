"""The `tailrace` command: one module per command group."""
