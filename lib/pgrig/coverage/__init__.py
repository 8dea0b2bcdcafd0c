"""Which statements of the extension each test runs."""
