"""What the studies share: their options, their jobs on a cluster, and their results."""
