"""Classify sequences against protein clusters held in one SQLite file."""

__version__ = "0.1.0"
