"""Command groups that several modules add to."""

import typer

importers = typer.Typer(help="Convert another tool's database.", no_args_is_help=True)
