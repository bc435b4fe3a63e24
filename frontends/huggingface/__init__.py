"""Hugging Face checkpoints of language models."""
