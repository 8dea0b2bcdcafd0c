"""Cases: named things that run against a lent database."""
