"""How each study's results look on a terminal."""
