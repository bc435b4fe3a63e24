"""The parts of `sfumato.compile`: its options, its list of passes, and how they are applied."""
