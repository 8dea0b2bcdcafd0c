"""Build systems. Each turns a source tree into the files that get installed."""
