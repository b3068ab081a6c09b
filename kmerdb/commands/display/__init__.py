"""What needs rich. It lies a level down because every start imports all modules beside it."""
