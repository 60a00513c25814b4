"""The algorithms, each beside its settings."""
