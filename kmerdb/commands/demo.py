"""`kmerdb demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from kmerdb.commands.build import build
from kmerdb.commands.classify import classify
from kmerdb.commands.terminal import say
from kmerdb.resources import shipped

app = typer.Typer()


@app.command(rich_help_panel="Make a database", epilog="Example: kmerdb demo --folder tour")
def demo(
    folder: Annotated[
        Path | None,
        typer.Option(help="Where to leave the files.", show_default="a new temporary folder"),
    ] = None,
) -> None:
    """Build a small database from the shipped examples, and classify their reads."""
    examples = shipped("examples/data")
    folder = folder or Path(tempfile.mkdtemp(prefix="kmerdb-demo-"))
    folder.mkdir(parents=True, exist_ok=True)
    database, calls = folder / "demo.db", folder / "demo-calls.tsv"
    say("Building a database of simulated proteins. The first run also compiles the kernels.")
    build(database, sorted(examples.glob("*.faa")), examples / "clusters.tsv")
    classify(database, [examples / "reads.fastq"], calls)
    for line in calls.read_text().splitlines()[:6]:
        print(*line.split("\t")[:6], sep="\t")
    say(f"All calls are in {calls}. Next, try: kmerdb info {database}")
