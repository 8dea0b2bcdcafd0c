"""Reports: all that pgrig prints, and every file that it renders from Results."""
