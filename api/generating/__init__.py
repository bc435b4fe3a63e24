"""Text from a language model, a token at a time."""
