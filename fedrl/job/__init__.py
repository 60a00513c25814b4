"""The job file: its schema, its reader and the presets."""
