"""Using a finished run: evaluating, exporting and reporting it."""
