"""`kmerdb build`."""

from pathlib import Path
from typing import Annotated

import typer

from kmerdb.commands.options import DatabasePath, Force, ManyFilesCommand, Threads
from kmerdb.commands.terminal import progress_bar, say_contents
from kmerdb.vocabulary import DEFAULT_K, K_RANGE

app = typer.Typer()


@app.command(
    cls=ManyFilesCommand,
    rich_help_panel="Make a database",
    epilog="Example: kmerdb build ref.db --proteins *.faa.gz --clusters clusters.tsv",
)
def build(
    path: DatabasePath,
    proteins: Annotated[list[Path], typer.Option(metavar="FASTA...", help="Protein files.")],
    clusters: Annotated[
        Path, typer.Option(help="Representative and member on each line, or CD-HIT's .clstr.")
    ],
    k: Annotated[
        int,
        typer.Option(
            "--k", "-k", min=K_RANGE[0], max=K_RANGE[-1], help="K of the frequency model."
        ),
    ] = DEFAULT_K,
    threads: Threads = None,
    force: Force = False,
) -> None:
    """Build a database from proteins and their clusters."""
    from kmerdb.building.build import build

    with progress_bar() as progress:
        build(path, proteins, clusters, k=k, threads=threads, replace=force, progress=progress)
    say_contents(path)
