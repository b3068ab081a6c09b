"""From sequences to clusters."""
