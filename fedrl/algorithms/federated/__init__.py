"""Fast-FedPG and its baselines."""
