"""Remote homology: searching with profiles, judging the hits, and naming clusters from them."""
