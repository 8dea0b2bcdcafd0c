"""This repository's own programs. They are no part of the installed package."""
