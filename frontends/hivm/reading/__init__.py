"""Parses HIVM text, in its custom or its generic form, into the records of `ir`."""
