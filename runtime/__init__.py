"""The simulated chip. It executes aicore IR only, and knows nothing of the passes that made it."""
