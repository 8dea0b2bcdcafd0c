"""SQL as text: tokens, statements and marked sections. Only this package imports pglast."""
