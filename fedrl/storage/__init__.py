"""Files: the run directory, on this machine or on S3."""
