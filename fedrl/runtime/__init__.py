"""Where work runs: embedded Ray or a cluster."""
