"""Runs: the training loop and everything that it stores."""
