"""What a profiled run keeps: each chip's timeline, and the critical path through them all."""
