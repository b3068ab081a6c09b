-- Views for people. They need no extension. See also kmer_frequency and cluster_name.

CREATE VIEW member AS
-- Each protein with its cluster, and its most specific HOG if the file has HOGs.
SELECT protein.cluster AS cluster,
       protein.id AS protein,
       protein.id IS cluster.representative AS is_representative,
       length(protein.sequence) AS length,
       protein.description AS description,
       hog_member.hog AS hog
FROM protein
JOIN cluster ON cluster.id = protein.cluster
LEFT JOIN hog_member ON hog_member.protein = protein.id;

CREATE VIEW member_origin AS
-- Each genome in which a protein was met. Without an organism in the header, `taxon` is ''.
SELECT protein.cluster AS cluster, protein.id AS protein, genome, taxon
FROM protein JOIN protein_origin ON protein_origin.protein = protein.id;

CREATE VIEW kmer_summary AS
-- How many clusters have each k-mer.
SELECT kmer.kmer AS kmer, length(kmer.postings) / posting_bytes AS clusters
FROM kmer_table CROSS JOIN kmer
WHERE kmer_table.name = 'kmer';

CREATE VIEW cluster_kmer AS
-- The rows of kmer_frequency, found by cluster: they are counted in its members' sequences.
SELECT cluster.id AS cluster, counted.key AS kmer, counted.value AS count,
       1.0 * counted.value / size AS frequency
FROM kmer_table CROSS JOIN cluster
-- JSON carries a cluster's counts out of the subquery. A list of zeros numbers a protein's places.
CROSS JOIN json_each((
    SELECT '{' || group_concat('"' || kmer || '":' || count) || '}' FROM (
        SELECT CAST(substr(CAST(sequence AS BLOB), place.key + 1, k) AS TEXT) AS kmer,
               count(*) AS count
        FROM protein CROSS JOIN json_each(
            '[' || replace(hex(zeroblob(length(sequence) - k)), '00', '0,') || '0]'
        ) AS place
        WHERE protein.cluster = cluster.id AND length(sequence) >= k
        GROUP BY 1
        LIMIT -1  -- so that the next test is made once for each k-mer, not for each place
    ) WHERE kmer NOT GLOB '*[^ACDEFGHIKLMNPQRSTVWY]*'
)) AS counted
WHERE kmer_table.name = 'kmer';

CREATE VIEW hog_ancestor AS
-- The HOGs above each HOG, without itself. Order by `number` to go down from the root.
SELECT hog.id AS hog, above.id AS ancestor, above.level AS level, above.size AS size,
       above.number AS number
FROM hog JOIN hog AS above
  ON above.family = hog.family AND above.number < hog.number AND above.last >= hog.number;

CREATE VIEW hog_descendant AS
-- The HOGs below each HOG, without itself. Order by `number` to walk the tree.
SELECT hog.id AS hog, below.id AS descendant, below.parent AS parent, below.level AS level,
       below.size AS size, below.number AS number
FROM hog JOIN hog AS below
  ON below.family = hog.family AND below.number > hog.number AND below.number <= hog.last;

CREATE VIEW hog_protein AS
-- The proteins of each HOG, with those of its descendants.
SELECT hog.id AS hog, hog_member.protein AS protein, hog_member.species AS species,
       below.id AS most_specific_hog
FROM hog
JOIN hog AS below
  ON below.family = hog.family AND below.number >= hog.number AND below.number <= hog.last
JOIN hog_member ON hog_member.hog = below.id;

CREATE VIEW taxon_ancestor AS
-- The taxa above each taxon of the species tree. Order by `number` to go down from the root.
SELECT taxon.name AS taxon, above.name AS ancestor, above.number AS number
FROM taxon JOIN taxon AS above ON above.number < taxon.number AND above.last >= taxon.number;
