"""pgrig against the tools that it replaces, side by side."""
