"""Hugging Face checkpoints of the Llama, Mistral and Qwen2 families."""
