"""Comparable facts about a database: its catalog, its rows and its sequences, and how two of them differ."""
