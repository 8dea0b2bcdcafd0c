"""A run: plan it, schedule it."""
