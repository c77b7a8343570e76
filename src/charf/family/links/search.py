"""Find the parents of samples among the others."""

from dataclasses import dataclass, replace

import numpy as np

from charf.cohort.pedigree import UNKNOWN, find_loop
from charf.family.links.given import DOMINANT
from charf.family.links.pairs import Pairs, closest
from charf.family.links.trios import FOREIGN, SLIGHT, Judge, descent, sharing, trios_of

DENSER = 1.5  # times another's calls
PAIRED = 6  # of a child's candidates, that are tried as each other's mates
# Log likelihood ratios: that a candidate may fall short by alone, that a parent needs, and its lead over the next.
LENIENCE, SUPPORT, LEAD = 3.0, 1.0, 3.0
OF_A_DUO = 8.0  # against a sib, for a parent of few with no mate to confirm it
# Chromosomes. Sibs may share a haplotype all along a few, and then pass for parent and offspring.
SOME, MANY = 1.6, 8
FAMILY, LARGE_FAMILY = 3, 8  # offspring
MOSTLY = 0.7
TIER = 1e4  # outweighs any likelihood


def find_parents(judge: Judge, parents: np.ndarray, seeking: np.ndarray, chromosomes: float) -> np.ndarray:
    """`parents` with gaps filled in the rows `seeking`. The column of a parent is arbitrary in a row that had none."""
    survey, count = judge.survey, len(judge.survey.typed)
    given = _offspring(parents, count)
    is_preferred = (given > 0) | (survey.density > DENSER * np.quantile(survey.density, 0.25))
    is_line = judge.is_inbred(np.arange(count))
    is_preferred |= is_line & (is_line.mean() <= MOSTLY)  # the parents of hybrids
    search = _Search(judge, parents, is_preferred, is_line, given, chromosomes)
    seeking = seeking[~is_line[seeking]]
    # Shallow reads tell a parent from a sib too poorly for any sample to be tried.
    is_other = ~is_preferred & (survey.certain > MOSTLY * survey.typed) & (chromosomes >= SOME)
    pools = np.flatnonzero(is_preferred), np.flatnonzero(is_other)
    tried = np.vstack([closest(judge, seeking, pool) for pool in pools])
    pairs = search.candidates(tried)
    is_common = search.are_common(pairs)[pairs.relative]
    unlike, is_exact = is_common | (pairs.over_sib > 0), is_common | (pairs.exactness > 0)
    if np.count_nonzero(is_exact & ~unlike) > np.count_nonzero(is_exact & unlike):
        chromosomes = min(chromosomes, MANY - 1)  # so many sibs fit that the markers, however spread, are too few
        search = replace(search, chromosomes=chromosomes)
    seeming = given + _offspring(pairs.relative[unlike & is_exact], count)
    if chromosomes < MANY and seeming.max() < LARGE_FAMILY:
        return parents
    if chromosomes < SOME or not len(pairs.sample):
        return search.decide(pairs)
    # The offspring of selfing or of a backcross are as like their parent as sibs are, but they are many.
    has_many = _offspring(pairs.relative[is_exact], count) >= 2 * LARGE_FAMILY
    pairs = pairs[unlike | (has_many | (seeming >= FAMILY))[pairs.relative]]
    trios, _, rank = search.fitting_trios(pairs)
    best = trios[_best_of(trios[:, 0], rank)]
    is_new = (best[:, 1:, None] != parents[best[:, 0], None]).all(axis=2)
    family = given + _offspring(best[:, 1:][is_new], count)
    search, backed = replace(search, family=family), best[family[best[:, 1:]].max(axis=1) >= LARGE_FAMILY]
    if chromosomes < MANY and 2 * len(backed) < len(best):  # the sibs of a cohort without parents, by chance
        return parents
    if len(backed) < LARGE_FAMILY <= len(best) and chromosomes >= MANY:
        search = replace(search, judge=Judge.learnt(judge.survey, best))
    if len(backed) >= LARGE_FAMILY:  # which show the error rate, and who else may be a parent
        is_preferred = is_preferred | (family >= FAMILY)
        search = replace(search, judge=Judge.learnt(judge.survey, backed), is_preferred=is_preferred)
        others = np.setdiff1d(pools[1], np.append(backed[:, 0], np.flatnonzero(is_preferred)))
        left = np.setdiff1d(seeking, best[family[best[:, 1:]].min(axis=1) >= LARGE_FAMILY, 0])
        pools = np.flatnonzero(is_preferred), others
        pairs = search.candidates(np.vstack([tried, *(closest(search.judge, left, pool) for pool in pools)]))
    return search.decide(pairs)


@dataclass(frozen=True)
class _Search:
    judge: Judge
    parents: np.ndarray
    is_preferred: np.ndarray  # per sample: it is a parent already, or densely typed
    is_line: np.ndarray  # per sample: it is inbred
    family: np.ndarray  # per sample: the offspring that it has, or seems to
    chromosomes: float

    @property
    def prior(self) -> np.ndarray:
        """The log probability of each sample, as a given child's parent."""
        pool = np.where(self.is_preferred, np.count_nonzero(self.is_preferred), len(self.family))
        return np.log((1 + self.family / FAMILY) / (1 + pool))

    def are_common(self, pairs: Pairs) -> np.ndarray:
        """Per sample. The parent of much of a cohort fits little better than the allele frequencies."""
        return _offspring(pairs.relative, len(self.family)) > max(2 * LARGE_FAMILY, DOMINANT * len(self.family))

    def candidates(self, tried: np.ndarray) -> Pairs:
        """Of duplicates only the best is one, or they would be each other's rivals."""
        pairs = Pairs.of(self.judge, tried)
        is_offspring = (self.parents[pairs.relative] == pairs.sample[:, None]).any(axis=1)
        fits = (pairs.support > -LENIENCE) | (
            self.are_common(pairs)[pairs.relative] & (not self.judge.survey.has_doubt)
        )
        pairs = pairs[fits & ~pairs.is_duplicate & ~is_offspring]
        relatives = np.unique(pairs.relative)
        alike = Pairs.duplicates(self.judge, relatives)
        rank = np.argsort(np.lexsort((-self.judge.survey.typed, -self.family)))
        return pairs[~np.isin(pairs.relative, alike.sample[rank[alike.relative] < rank[alike.sample]])]

    def fitting_trios(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those of a child and two candidates, or one and its known parent; whether each is exact; and their scores."""
        count, prior = len(self.family), self.prior
        pairs = pairs[np.lexsort((-pairs.support, ~self.is_preferred[pairs.relative], pairs.sample))]
        child, rank = pairs.sample, np.arange(len(pairs.sample)) - np.searchsorted(pairs.sample, pairs.sample)
        known = self.parents[child].max(axis=1)
        trios = [trios_of(child, pairs.relative, known)[(known != UNKNOWN) & (known < count)]]
        for step in range(PAIRED):
            rows = np.flatnonzero((known == UNKNOWN) & (step <= rank) & (rank < PAIRED))
            trios.append(trios_of(child[rows], pairs.relative[rows], pairs.relative[rows - step]))
        tried = np.unique(np.vstack(trios), axis=0)
        rivals = [descent(*shares) for share in (SLIGHT, *FOREIGN[1:]) for shares in ((share, 0), (0, share))]
        scores = self.judge.scores(tried, [descent(), descent(1, 1), *rivals])
        has_mate = self.parents[tried[:, 0]].max(axis=1) != UNKNOWN
        scores[has_mate, 3::2] = -np.inf
        own, slight, foreign = scores[:, 0], scores[:, 2:4].max(axis=1), scores[:, 4:].max(axis=1)
        odds = own + prior[tried[:, 1]] - np.where(has_mate, scores[:, -2], scores[:, 1] - prior[tried[:, 2]])
        is_lenient = self.are_common(pairs)[tried[:, 1:]].all(axis=1) | self.judge.survey.has_doubt
        fits = (own - foreign > np.where(is_lenient, -LENIENCE, SUPPORT)) & (odds > 0)
        # A sib that fits at all fits better than a parent, since it shares both alleles here and there.
        rank = odds + TIER * self.is_preferred[tried[:, 1:]].sum(axis=1)
        return tried[fits], (own > slight)[fits], rank[fits]

    def decide(self, pairs: Pairs) -> np.ndarray:
        count, has_doubt = len(self.family), self.judge.survey.has_doubt
        found, strength = self.parents.copy(), np.full(self.parents.shape, np.inf)
        is_large = self.family >= LARGE_FAMILY
        lead = LEAD * (4 if has_doubt and self.chromosomes < MANY else 1)  # linked markers repeat each other

        def fill(child: np.ndarray, parent: np.ndarray, score: np.ndarray) -> None:
            column = found[child].argmin(axis=1)
            found[child, column], strength[child, column] = parent, score

        if self.chromosomes < SOME:
            pairs = pairs[is_large[pairs.relative]]
        else:
            pairs = pairs[is_large[pairs.relative] | (pairs.over_sib > LEAD * has_doubt)]
        trios, is_exact, score = self.fitting_trios(pairs)
        is_open = self.parents[trios[:, 0]].max(axis=1) == UNKNOWN
        is_backed = is_large[trios[:, 1]] & (is_large[trios[:, 2]] | ~is_open)
        mates = self.judge.scores(trios_of(*trios[:, 1:].T), [descent(0.5), descent(1), sharing(0.25, 0.5, 0.25)])
        is_given = _offspring(self.parents, count) > 0
        is_backed &= is_given[trios[:, 1:]].all(axis=1) | (mates.argmax(axis=1) < 2) | (not has_doubt)
        are_alike = (mates.argmax(axis=1) == 2) & (~is_large[trios[:, 1:]].any(axis=1) | has_doubt)
        if self.is_line.mean() > MOSTLY:  # then other heterozygous samples are sibs, outcrosses or mixtures
            is_exact &= self.is_line[trios[:, 1:]].all(axis=1)
        trios, score = (values[is_backed | (is_exact & ~are_alike)] for values in (trios, score))
        best, chosen = _best_of(trios[:, 0], score), np.zeros((count, 3), int)
        chosen[trios[best, 0]] = trios[best]
        for side in (1, 2):
            lacks, rival = (trios[:, 1:] != chosen[trios[:, 0], side, None]).all(axis=1), np.zeros(count)
            np.maximum.at(rival, trios[lacks, 0], score[lacks])
            clear = best[score[best] > rival[trios[best, 0]] + lead]
            clear = clear[(side == 1) | (self.parents[trios[clear, 0]].max(axis=1) == UNKNOWN)]
            fill(trios[clear, 0], trios[clear, side], score[clear] % TIER)

        is_open = ((found[:count] == UNKNOWN) | (found[:count] >= count)).all(axis=1)
        is_open[trios[:, 0]] = False
        duos = self._duos(pairs[is_open[pairs.sample]], found)
        score = duos.gain + self.prior[duos.relative] + TIER * self.is_preferred[duos.relative]
        best, rival = _best_of(duos.sample, score), np.zeros(count)
        np.maximum.at(rival, np.delete(duos.sample, best), np.delete(score, best))
        clear = best[score[best] > rival[duos.sample[best]] + lead]
        fill(duos.sample[clear], duos.relative[clear], -1 / duos.support[clear])

        while loop := find_loop(found):
            in_loop = found[loop] == np.roll(loop, -1)[:, None]
            weakest = np.where(in_loop, strength[loop], np.inf).min(axis=1).argmin()
            found[loop[weakest], in_loop[weakest]] = UNKNOWN
        return found

    def _duos(self, pairs: Pairs, found: np.ndarray) -> Pairs:
        """Those that stand without a mate, with the relative as the parent. Two samples alone do not tell which is."""
        typed = self.judge.survey.density
        pairs = pairs[(pairs.support > SUPPORT) & (pairs.exactness > -LENIENCE) & (pairs.over_sib > 0)]
        pairs = pairs[(pairs.gain + self.prior[pairs.relative] > LEAD) & ~self.is_line[pairs.relative]]
        pairs = pairs[(found[pairs.relative] != pairs.sample[:, None]).all(axis=1)]
        child, parent = pairs.sample, pairs.relative
        family = _offspring(np.append(parent, found), len(typed))
        is_denser, is_sparser = typed[parent] > DENSER * typed[child], typed[child] > DENSER * typed[parent]
        has_more = (family[parent] > family[child]) | ((family[parent] == family[child]) & (parent < child))
        is_older = (found[parent] != UNKNOWN).all(axis=1) | is_denser | (~is_sparser & has_more)
        is_large = family[parent] >= LARGE_FAMILY
        if self.judge.survey.has_doubt:
            return pairs[is_older & (_offspring(self.parents, len(typed))[parent] > 0)]
        if self.chromosomes < MANY or self.is_line.mean() > MOSTLY:
            return pairs[is_older & is_large & (is_denser | (self.family[parent] >= LARGE_FAMILY))]
        is_large |= is_denser & (family[parent] >= FAMILY) & (pairs.exactness > 0)
        return pairs[is_older & (is_large | (np.minimum(pairs.over_sib, 2 * pairs.exactness) > OF_A_DUO))]


def _offspring(parents: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(parents[parents != UNKNOWN], minlength=count)[:count]


def _best_of(group: np.ndarray, score: np.ndarray) -> np.ndarray:
    order = np.lexsort((-score, group))
    return order[np.diff(group[order], prepend=-1) > 0]
