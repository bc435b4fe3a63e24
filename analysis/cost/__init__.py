"""The one cost model. Every price in it comes from the target."""
