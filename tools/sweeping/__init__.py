"""`sfumato sweep`: a model's simulated time at every point of a grid."""
