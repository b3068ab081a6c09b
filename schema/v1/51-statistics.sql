CREATE TABLE statistic (
    -- What `kmerdb info` would otherwise read the whole file for. Derived, and no part of the
    -- model: where these rows do not add up to the file, they are measured anew.
    kind  TEXT NOT NULL,     -- 'bytes': a large table's size. 'kmers': how many are in `item` clusters
    item  NOT NULL,
    value INTEGER NOT NULL,
    PRIMARY KEY (kind, item)
) WITHOUT ROWID;
