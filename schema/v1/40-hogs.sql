-- Hierarchical orthologous groups. These tables are empty in a file without them.

CREATE TABLE taxon (
    -- The species tree in preorder: a taxon's descendants are the numbers up to `last`.
    number  INTEGER PRIMARY KEY,
    last    INTEGER NOT NULL,
    name    TEXT NOT NULL UNIQUE,
    parent  TEXT REFERENCES taxon (name) DEFERRABLE INITIALLY DEFERRED,
    ncbi_id INTEGER,
    hidden  INTEGER NOT NULL  -- 1 if its sequences were left out of the model
);

CREATE TABLE hog (
    -- All families' trees in preorder: a HOG's descendants are the numbers up to `last`.
    -- A root HOG has the id of its cluster. Every other HOG begins with a duplication.
    number INTEGER PRIMARY KEY,
    last   INTEGER NOT NULL,
    id     TEXT NOT NULL UNIQUE,
    family TEXT NOT NULL REFERENCES cluster (id) DEFERRABLE INITIALLY DEFERRED,
    parent TEXT REFERENCES hog (id) DEFERRABLE INITIALLY DEFERRED,
    level  TEXT NOT NULL REFERENCES taxon (name) DEFERRABLE INITIALLY DEFERRED,
    size   INTEGER NOT NULL,  -- proteins in it and in its descendants
    median_length INTEGER     -- of those proteins; NULL if unknown
);
CREATE INDEX hog_by_family ON hog (family);

CREATE TABLE hog_member (
    -- Each protein's most specific HOG.
    protein TEXT PRIMARY KEY REFERENCES protein (id) DEFERRABLE INITIALLY DEFERRED,
    hog     TEXT NOT NULL REFERENCES hog (id) DEFERRABLE INITIALLY DEFERRED,
    species TEXT REFERENCES taxon (name) DEFERRABLE INITIALLY DEFERRED,
    placed  INTEGER NOT NULL  -- 1 if kmerdb placed it; 0 if the source hierarchy has it there
) WITHOUT ROWID;
CREATE INDEX hog_member_by_hog ON hog_member (hog);

CREATE TABLE hog_kmer (
    -- The HOG in which each k-mer arose, family by family. Read it through the view kmer_hog.
    number   INTEGER PRIMARY KEY,  -- the k-mers' keys divided by 1,024
    postings BLOB NOT NULL         -- docs/place.md gives the blob byte by byte
);

CREATE TABLE hog_block (
    -- What placing needs to know of each HOG, packed. It is written together with hog_kmer.
    number  INTEGER PRIMARY KEY,   -- the HOGs' numbers divided by 65,536
    records BLOB NOT NULL
);

CREATE VIEW kmer_hog AS
-- Postings as rows. `kmer` spells each class of residues with its first letter.
-- Only a condition on `block`, the row of hog_kmer, spares a scan of the whole table.
SELECT block, key,
       substr(substr(letters, 1 + key / base / base / base / base / base / base / base % base, 1)
           || substr(letters, 1 + key / base / base / base / base / base / base % base, 1)
           || substr(letters, 1 + key / base / base / base / base / base % base, 1)
           || substr(letters, 1 + key / base / base / base / base % base, 1)
           || substr(letters, 1 + key / base / base / base % base, 1)
           || substr(letters, 1 + key / base / base % base, 1)
           || substr(letters, 1 + key / base % base, 1)
           || substr(letters, 1 + key % base, 1), -k) AS kmer,
       hog.family AS family, hog.id AS hog
FROM (
    SELECT block, k, letters, length(letters) AS base, block * 1024 + (word >> target_bits) AS key,
           word & ((1 << target_bits) - 1) AS target
    FROM (
        SELECT hog_kmer.number AS block, k, target_bits,
               CASE WHEN length(alphabet) = 39 THEN 'ACDEFGHIKLMNPQRSTVWY' ELSE 'ACDEFGHIKLPW' END
                   AS letters, (
            SELECT instr(bytes, substr(b, 1, 1))
                + (instr(bytes, substr(b, 2, 1)) << 8)
                + (instr(bytes, substr(b, 3, 1)) << 16)
                + (instr(bytes, substr(b, 4, 1)) << 24)
                + (instr(bytes, substr(b, 5, 1)) << 32)
            FROM (SELECT CAST(substr(hog_kmer.postings, 1 + n * posting_bytes, posting_bytes)
                              || zeroblob(4) AS BLOB) AS b)
        ) AS word
        FROM kmer_table CROSS JOIN byte_values CROSS JOIN hog_kmer CROSS JOIN counter
        WHERE kmer_table.name = 'hog_kmer' AND n < length(hog_kmer.postings) / posting_bytes
    )
) AS posting
CROSS JOIN hog ON hog.number = target;
