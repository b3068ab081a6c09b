CREATE TABLE table_digest (
    -- What each of kmerdb's own tables held when kmerdb last wrote it. `kmerdb verify` compares.
    name     TEXT PRIMARY KEY,
    digest   TEXT NOT NULL,     -- '' if the table has no rows
    left_out INTEGER NOT NULL   -- 1 in a slim copy: the table is empty until `kmerdb rebuild`
) WITHOUT ROWID;
