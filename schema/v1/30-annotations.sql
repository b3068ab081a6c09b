CREATE TABLE annotation (
    -- A later name for a cluster, with its evidence. cluster.name is never overwritten.
    cluster        TEXT NOT NULL REFERENCES cluster (id) DEFERRABLE INITIALLY DEFERRED,
    origin         TEXT NOT NULL CHECK (origin IN ('user', 'homology', 'imported')),
    name           TEXT NOT NULL,
    tier           TEXT,  -- confidence in a transferred name
    judge          TEXT,  -- what judged the hit: a model's name, or an E-value rule
    source         TEXT,  -- the library that the name came from
    source_version TEXT,
    template       TEXT,  -- the library's entry
    evalue         REAL,
    probability    REAL,
    PRIMARY KEY (cluster, origin)
) WITHOUT ROWID;

CREATE VIEW cluster_name AS
-- Each cluster's current name: a user's, else one by homology, else an imported or the built one.
SELECT cluster.id AS cluster,
       coalesce(annotation.name, cluster.name) AS name,
       coalesce(origin, 'original') AS origin,
       cluster.name AS original_name,
       tier, judge, source, source_version, template, evalue, probability
FROM cluster
LEFT JOIN annotation ON annotation.cluster = cluster.id AND origin = (
    SELECT origin FROM annotation WHERE annotation.cluster = cluster.id
    ORDER BY origin != 'user', origin != 'homology' LIMIT 1
);

CREATE TABLE homology_library (
    -- A set of profiles that `kmerdb homology` searched, or whose results it imported.
    id      INTEGER PRIMARY KEY,
    name    TEXT NOT NULL,     -- without its folder
    version TEXT NOT NULL,     -- as the user stated it, else a digest of the library
    engine  TEXT NOT NULL,     -- hhsearch, hhblits, hmmer, or import
    entries INTEGER NOT NULL,  -- profiles in the library
    UNIQUE (name, version, engine)
);

CREATE TABLE homology_hit (
    -- The best match of a cluster's profile with a library's entry. Positions count from 1.
    cluster         TEXT NOT NULL REFERENCES cluster (id) DEFERRABLE INITIALLY DEFERRED,
    library         INTEGER NOT NULL REFERENCES homology_library (id) DEFERRABLE INITIALLY DEFERRED,
    template        TEXT NOT NULL,     -- the entry's id; a cluster's, if the library was this file
    description     TEXT NOT NULL,     -- what the library says of the entry
    judge           TEXT NOT NULL,     -- a model's name, or 'E-value'
    probability     REAL,              -- of homology, by that model
    tier            TEXT,              -- high or medium; NULL if not called homologous
    evalue          REAL NOT NULL,
    pvalue          REAL NOT NULL,
    score           REAL NOT NULL,     -- bits
    hh_probability  REAL,              -- HH-suite's own Prob, in percent
    ss_score        REAL,              -- agreement of secondary structure
    columns         INTEGER NOT NULL,  -- aligned pairs of positions
    query_start     INTEGER NOT NULL,
    query_end       INTEGER NOT NULL,
    query_length    INTEGER NOT NULL,
    template_start  INTEGER NOT NULL,
    template_end    INTEGER NOT NULL,
    template_length INTEGER NOT NULL,
    pair_score      REAL,              -- bits of the two representatives, if both are in this file
    features        TEXT,              -- JSON: what the model was given, before clamping
    PRIMARY KEY (cluster, library, template)
) WITHOUT ROWID;
