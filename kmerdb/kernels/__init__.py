"""Compiled loops. They see arrays, never SQL or files."""
