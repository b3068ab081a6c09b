"""Choose a cluster's name from its homologous hits, and say how far to trust it."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from kmerdb.homology.hits import Hit, Library, Tier
from kmerdb.homology.names import agreement, as_domain, name_in

# A hit on less of the protein than this says only that it has a domain.
_WHOLE_SHARE = 0.5
# A hit on less of the template than this may share a domain with it, but not its function.
_TEMPLATE_SHARE = 0.6
# A rival with 90% of the best score has two thirds of its vote; one with half, a sixteenth.
_VOTE_POWER = 4
_LEAST_SUPPORT = 0.7


class Choice(NamedTuple):
    name: str
    tier: Tier
    library: Library
    hit: Hit


def transferred_name(hits: Sequence[tuple[Library, Hit]]) -> Choice | None:
    """From hits that are called homologous, grouped by library."""
    choices = [
        choice
        for library, group in itertools.groupby(hits, lambda pair: pair[0])
        if (choice := _choice_in(library, [hit for _, hit in group]))
    ]
    order = list(Tier)
    return min(choices, key=lambda c: (order.index(c.tier), c.hit.evalue), default=None)


def _strength(hit: Hit) -> float:
    """Relatives share most of their profiles, so the proteins' own score tells the closest."""
    return max(hit.score if hit.pair_score is None else hit.pair_score, 1.0)


def _choice_in(library: Library, hits: list[Hit]) -> Choice | None:
    named = [(name, hit) for hit in hits if (name := name_in(hit.description))]
    if not named:
        return None
    name, best = max(named, key=lambda pair: (pair[1].tier == Tier.HIGH, _strength(pair[1])))
    votes = [((_strength(hit) / _strength(best)) ** _VOTE_POWER, other) for other, hit in named]
    support = sum(vote * agreement(name, other) for vote, other in votes) / sum(v for v, _ in votes)
    is_whole = best.query_end - best.query_start + 1 >= _WHOLE_SHARE * best.query_length
    is_alike = best.template_end - best.template_start + 1 >= _TEMPLATE_SHARE * best.template_length
    if best.tier != Tier.HIGH:
        tier = Tier.LOW
    else:
        tier = Tier.HIGH if is_whole and is_alike and support >= _LEAST_SUPPORT else Tier.MEDIUM
    return Choice(name if is_whole else as_domain(name), tier, library, best)
