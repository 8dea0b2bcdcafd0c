"""Renderings of stored runs."""
