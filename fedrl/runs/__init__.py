"""Runs: the training loop, and what it keeps up to date."""
