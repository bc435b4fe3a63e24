"""Emits flash and paged attention."""
