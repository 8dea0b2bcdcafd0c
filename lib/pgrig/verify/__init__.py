"""`verify` and `capabilities`."""
