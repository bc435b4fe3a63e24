"""Where a run's time went: a trace, a page, a table and advice."""
