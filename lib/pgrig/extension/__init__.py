"""The extension under test: its files, its versions, and the Builds that install it."""
