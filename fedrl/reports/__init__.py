"""report.html: one page, with no script and nothing to fetch, on a run, a search or a comparison."""
