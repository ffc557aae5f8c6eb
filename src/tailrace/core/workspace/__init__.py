"""A workspace at work: settings, feeds, runs, checks, publishing and the catalog."""
