"""Looking into a database: summaries, look-ups, search, SQL and reports."""
