"""The command line. Tasks and sessions only translate arguments."""
