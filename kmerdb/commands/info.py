"""`kmerdb info`."""

import typer

from kmerdb.commands.options import DatabasePath
from kmerdb.commands.terminal import printable

app = typer.Typer()


@app.command(rich_help_panel="Explore a database", epilog="Example: kmerdb info ref.db")
def info(path: DatabasePath) -> None:
    """Summarise a database."""
    from kmerdb.storage.database import Database

    with Database.open(path) as database:
        facts: dict[str, object] = {
            f"{table}s": database.row_count(table) for table in ("cluster", "protein")
        }
        for name, k, shape, postings in database.rows(
            "SELECT name, k, shape, postings FROM kmer_table"
        ):
            facts[f"{name} table"] = f"k {k}, shape {shape}, {postings} postings"
        for name, value in {**facts, "bytes": database.size, **database.provenance()}.items():
            print(printable(name), printable(value), sep="\t")
