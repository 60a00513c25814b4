"""Using a finished run: evaluating and exporting it."""
