"""What `sfumato run` does."""
