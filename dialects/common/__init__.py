"""The syntax, scalar code and builders that the dialects share."""
