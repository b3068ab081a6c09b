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
