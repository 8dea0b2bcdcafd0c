"""The container matrix: `test` or `bench` on each major, one server at a time."""
