"""The simulated chip between and during runs: its constants, memories, caches and links."""
