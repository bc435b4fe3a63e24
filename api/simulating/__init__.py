"""`sfumato.simulate`, which launches Triton kernels."""
