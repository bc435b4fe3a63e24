"""The tuning file, and how its choices reach the passes."""
