"""Says what bounds each kernel, suggests edits, and tries them."""
