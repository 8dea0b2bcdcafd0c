"""Small faults in the extension, and whether its tests notice them."""
