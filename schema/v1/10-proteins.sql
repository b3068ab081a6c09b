-- Join on the text ids. A `number` is a row's place in the k-mer tables: numbers run from 0
-- without gaps, and change when proteins are added or removed.

CREATE TABLE provenance (
    -- How the file was made: program version, inputs, settings and the model's digest.
    key   TEXT PRIMARY KEY,
    value TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE cluster (
    -- A group of homologous proteins, numbered in order of id.
    number         INTEGER PRIMARY KEY,
    id             TEXT NOT NULL UNIQUE,  -- the first representative's id, or the root HOG's
    representative TEXT REFERENCES protein (id) DEFERRABLE INITIALLY DEFERRED,
    name           TEXT NOT NULL,         -- as built; the view cluster_name has the current one
    size           INTEGER NOT NULL,      -- its rows in protein; 0 if imported without any
    length         INTEGER NOT NULL       -- residues of the representative; 0 if unknown
);

CREATE TABLE protein (
    -- Numbered cluster by cluster: the representative, then the other members in order of id.
    number      INTEGER PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    cluster     TEXT NOT NULL REFERENCES cluster (id) DEFERRABLE INITIALLY DEFERRED,
    description TEXT NOT NULL,            -- the FASTA header after the id
    sequence    TEXT                      -- NULL if the source had none
);
CREATE INDEX protein_by_cluster ON protein (cluster);

CREATE TABLE protein_origin (
    -- Where a protein was met. RefSeq gives one id to equal proteins of many genomes.
    protein TEXT NOT NULL REFERENCES protein (id) DEFERRABLE INITIALLY DEFERRED,
    genome  TEXT NOT NULL,                -- the input file's name, without folder or extensions
    taxon   TEXT NOT NULL,                -- from [organism] or OS= in the header; '' if none
    PRIMARY KEY (protein, genome, taxon)
) WITHOUT ROWID;
CREATE INDEX protein_origin_by_taxon ON protein_origin (taxon);
