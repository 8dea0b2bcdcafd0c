"""Calling what an extension installs, with values that pgrig finds by itself."""
