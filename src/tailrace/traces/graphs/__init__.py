"""From spans to trace graphs, and those graphs as TraceVAE's pickles."""
