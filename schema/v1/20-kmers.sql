-- The k-mer model. docs/file-format.md gives the blobs byte by byte.

CREATE TABLE kmer_table (
    -- One row for each k-mer table that is filled.
    name            TEXT PRIMARY KEY,
    k               INTEGER NOT NULL,
    alphabet        TEXT NOT NULL,     -- classes of residues that count as equal, space-separated
    shape           TEXT NOT NULL,     -- 1 where a position counts, 0 where it is skipped
    rebuildable     INTEGER NOT NULL,  -- 1 if the stored sequences determine the table
    kmers           INTEGER NOT NULL,  -- distinct k-mers
    postings        INTEGER NOT NULL,
    posting_bytes   INTEGER NOT NULL,
    target_bits     INTEGER NOT NULL,  -- a posting's low bits: a cluster's number, or a position
    frequency_scale INTEGER            -- NULL: values are counts. Else frequency = value / scale
) WITHOUT ROWID;

CREATE TABLE kmer (
    -- The frequency model. Read it through the view kmer_frequency.
    kmer     TEXT PRIMARY KEY,
    postings BLOB NOT NULL             -- a cluster and a value for each cluster with the k-mer
) WITHOUT ROWID;

CREATE TABLE seed (
    -- Where each spaced seed occurs, for the verified method. 1,000 seeds share a row.
    number   INTEGER PRIMARY KEY,      -- the seeds' keys divided by 1,000
    postings BLOB NOT NULL
);

CREATE TABLE frequency_cut (
    -- The frequency method's default cut: at most 1% of decoys of a length have more support.
    molecule TEXT NOT NULL CHECK (molecule IN ('dna', 'protein')),
    length   INTEGER NOT NULL,
    support  REAL NOT NULL,
    PRIMARY KEY (molecule, length)
) WITHOUT ROWID;

CREATE TABLE counter (
    -- 0, 1, 2, ... as far as the longest posting list; views step through blobs with it.
    n INTEGER PRIMARY KEY
);

CREATE TABLE byte_values (
    -- The bytes 01 to ff, so that instr(bytes, b) is the value of the byte b.
    bytes BLOB NOT NULL
);
INSERT INTO byte_values VALUES (x'0102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff');

CREATE VIEW kmer_frequency AS
-- Postings as rows. `frequency` is the mean number of times that a member has the k-mer.
-- `count` is NULL in a model imported as frequencies.
SELECT kmer.kmer AS kmer,
       cluster.id AS cluster,
       CASE WHEN frequency_scale IS NULL THEN word.value >> target_bits END AS count,
       1.0 * (word.value >> target_bits) / coalesce(frequency_scale, cluster.size) AS frequency
FROM kmer_table CROSS JOIN byte_values CROSS JOIN kmer CROSS JOIN counter
-- As a table of one row, a posting is decoded once and not at each use.
CROSS JOIN json_each((
    SELECT instr(bytes, substr(b, 1, 1))
        + (instr(bytes, substr(b, 2, 1)) << 8)
        + (instr(bytes, substr(b, 3, 1)) << 16)
        + (instr(bytes, substr(b, 4, 1)) << 24)
        + (instr(bytes, substr(b, 5, 1)) << 32)
        + (instr(bytes, substr(b, 6, 1)) << 40)
        + (instr(bytes, substr(b, 7, 1)) << 48)
    FROM (SELECT CAST(substr(kmer.postings, 1 + n * posting_bytes, posting_bytes)
                      || zeroblob(6) AS BLOB) AS b)
)) AS word
CROSS JOIN cluster ON cluster.number = word.value & ((1 << target_bits) - 1)
WHERE kmer_table.name = 'kmer' AND n < length(kmer.postings) / posting_bytes;
