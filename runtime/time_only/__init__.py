"""A run that gives a time and a race check, without the values."""
