"""`sfumato calibrate`: measured kernel times against simulated ones."""
