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
