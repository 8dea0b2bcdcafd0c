"""`python -m pgrig`."""

from pgrig.cli.program import main

main()
