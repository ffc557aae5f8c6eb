"""The SQLite store: TraceVAE's table of pickles, and the tables beside it that people query."""
