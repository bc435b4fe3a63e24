"""`sfumato.sweep`: simulated times at every point of a grid."""
