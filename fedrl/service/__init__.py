"""Jobs on a Ray cluster, over its Jobs API: sending them, watching them and fetching their runs."""
