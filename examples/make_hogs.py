"""Simulate the gene families of examples/hogs: speciations, duplications and losses.

The files ending in .h5 and .hogmap there are OMAmer 2.1.2's, made from the others:

    omamer mkdb --db omamer.h5 --orthoxml hogs.orthoxml --species_tree species.nwk \\
        --sequences proteins.faa --hidden_taxa <(echo OTTER) --k 5
    omamer search --db omamer.h5 --query queries.faa --top_n_fams 2 --out omamer.hogmap
"""

from pathlib import Path

import numpy as np

from kmerdb.alphabet import decode
from kmerdb.simulate import mutate, random_protein

FOLDER = Path(__file__).parent / "hogs"
ROOT, QUERY_SPECIES = "Amniota", "OTTER"
CHILDREN = {
    "Amniota": ["Mammalia", "Aves"],
    "Mammalia": ["Carnivora", "Rodentia"],
    "Carnivora": ["OTTER", "TIGER"],
    "Rodentia": ["MOUSE", "COYPU"],
    "Aves": ["CRANE", "FINCH"],
}
FAMILIES, DUPLICATION, LOSS = 24, 0.14, 0.06
rng = np.random.default_rng(7)
genes: list[tuple[str, str]] = []


def newick(taxon):
    inner = ",".join(map(newick, CHILDREN.get(taxon, [])))
    return f"({inner}){taxon}" if inner else taxon


def speciate(taxon, protein, identity):
    """The XML of one gene of a taxon. Genes are numbered later, species by species."""
    protein = mutate(rng, protein, identity, 0.002)
    if taxon not in CHILDREN:
        genes.append((taxon, decode(protein)))
        return f'<geneRef id="{{{len(genes) - 1}}}"/>'
    parts = []
    for child in CHILDREN[taxon]:
        if parts and rng.random() < LOSS:
            continue
        if rng.random() < DUPLICATION:
            copies = "".join(speciate(child, protein, identity) for _ in range(2))
            parts.append(f"<paralogGroup>{copies}</paralogGroup>")
        else:
            parts.append(speciate(child, protein, identity))
    level = f'<property name="TaxRange" value="{taxon}"/>'
    return f"<orthologGroup>{level}{''.join(parts)}</orthologGroup>"


def fasta(records):
    return "".join(f">{name}\n{letters}\n" for name, letters in records)


def main():
    # Families come in related pairs, as those of one superfamily do.
    founders = [random_protein(rng, rng.integers(90, 220)) for _ in range(FAMILIES // 2)]
    groups = [
        speciate(ROOT, mutate(rng, founder, 0.8), rng.uniform(0.88, 0.96)).replace(
            "<orthologGroup>", f'<orthologGroup id="{number}">', 1
        )
        for number, founder in enumerate(founders * 2, 1)
    ]
    order = sorted(range(len(genes)), key=lambda gene: genes[gene][0])
    numbers = np.argsort(order) + 1
    names = [f"{species}{number:03}" for (species, _), number in zip(genes, numbers, strict=True)]
    lines = ['<orthoXML xmlns="http://orthoXML.org/2011/" version="0.3" origin="simulation">']
    for species in sorted({species for species, _ in genes}):
        own = [gene for gene in order if genes[gene][0] == species]
        lines += [
            f'<species name="{species}" NCBITaxId="0"><database name="simulation"><genes>',
            *(f'<gene id="{numbers[gene]}" protId="{names[gene]}"/>' for gene in own),
            "</genes></database></species>",
        ]
    lines += ["<groups>", *(group.format(*numbers) for group in groups), "</groups></orthoXML>\n"]
    proteins = [(names[gene], genes[gene][1]) for gene in order]
    queries = [record for record in proteins if record[0].startswith(QUERY_SPECIES)]
    queries += [(f"{name}_part", letters[20:70]) for name, letters in queries[::3]]
    queries += [(f"{name}_masked", letters.replace("W", "X")) for name, letters in queries[:5]]
    queries += [(f"random{number}", decode(random_protein(rng, 150))) for number in range(5)]
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "hogs.orthoxml").write_text("\n".join(lines))
    (FOLDER / "species.nwk").write_text(f"{newick(ROOT)};\n")
    (FOLDER / "proteins.faa").write_text(fasta(proteins))
    (FOLDER / "queries.faa").write_text(fasta(queries))


if __name__ == "__main__":
    main()
