"""Facts about graph operations and fusions."""
