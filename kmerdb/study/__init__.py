"""Studies: many samples, counted into tables of abundance."""
