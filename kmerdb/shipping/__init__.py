"""Bringing a model in, sending it out, and checking it."""
