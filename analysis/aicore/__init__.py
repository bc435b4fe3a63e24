"""Facts about the buffers and instructions of an aicore kernel."""
