"""Each sample's few closest relatives: those that could be its parents, and its duplicates."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from charf.cohort.duplicates import MOST_DISCORDANT
from charf.cohort.pedigree import UNKNOWN
from charf.cores import spread
from charf.family.links.survey import FEWEST_CALLS
from charf.family.links.trios import FOREIGN, SLIGHT, Judge, descent, sharing, trios_of
from charf.kernels.family.relatives import least_opposed

MOST_CANDIDATES = 30_000  # in a pool; the best typed
CLOSEST, DUPLICATES = 10, 4  # of each pool
WORDS = 8  # of 64 markers, that certain calls are compared at
CHILDREN_AT_ONCE = 1024
MOST_OPPOSING = 0.08  # of the opposing homozygotes that strangers have
SIBS = ((0.25, 0.5, 0.25), (0, 0.7, 0.3))  # as most are, and those that happen to share an allele everywhere
SAME = 10.0  # the log likelihood ratio of a duplicate


@dataclass(frozen=True)
class Pairs:
    """Log likelihood ratios are for the relative being a parent of the sample."""

    sample: np.ndarray
    relative: np.ndarray
    gain: np.ndarray  # against a stranger
    support: np.ndarray  # against the likeliest of FOREIGN
    exactness: np.ndarray  # against a SLIGHT foreign share
    over_sib: np.ndarray
    is_duplicate: np.ndarray

    @classmethod
    def of(cls, judge: Judge, pairs: np.ndarray) -> Self:
        sample, relative = np.unique(pairs, axis=0).T
        alike = [sharing(0, share, 1 - share) for share in (MOST_DISCORDANT, 0.3, 0.6)] + [sharing(0.1, 0, 0.9)]
        groups = [*map(descent, FOREIGN)], [descent(SLIGHT)], [sharing(*shares) for shares in SIBS], alike
        scores = judge.scores(trios_of(sample, relative), [one for group in groups for one in group])
        foreign, slight, sibs, copies = np.split(scores.T, np.cumsum([*map(len, groups)])[:-1])
        parent, sib = foreign[0], sibs.max(axis=0)
        is_duplicate = copies[0] > np.maximum(copies[1:].max(axis=0), sib + SAME)
        support = parent - foreign[1:].max(axis=0)
        return cls(sample, relative, parent - foreign[-1], support, parent - slight[0], parent - sib, is_duplicate)

    @classmethod
    def duplicates(cls, judge: Judge, samples: np.ndarray) -> Self:
        ways = (True, False) if judge.survey.has_doubt else (True,)  # a read or two do not tell a heterozygote
        pairs = cls.of(judge, np.vstack([closest(judge, samples, samples, identical) for identical in ways]))
        return pairs[pairs.is_duplicate]

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})


def closest(judge: Judge, samples: np.ndarray, pool: np.ndarray, identical: bool = False) -> np.ndarray:
    """Pairs of a sample and one of the few in the pool with whom it may share an allele everywhere, or both."""
    survey, count = judge.survey, DUPLICATES if identical else CLOSEST
    bits = survey.bits.take([3, 3, 4] if identical else [0, 1, 2], axis=1)
    samples, pool = (some[survey.typed[some] >= FEWEST_CALLS] for some in (samples, pool))
    pool = pool[np.argsort(-survey.typed[pool], kind="stable")[:MOST_CANDIDATES]]
    theirs, found = np.ascontiguousarray(bits[pool].transpose(1, 2, 0)), np.full((len(samples), 3, count + 1), UNKNOWN)
    words = bits.shape[2] if survey.has_doubt or survey.ploidy > 2 else WORDS
    parts = [slice(start, start + CHILDREN_AT_ONCE) for start in range(0, len(samples), CHILDREN_AT_ONCE)]
    spread(lambda part: least_opposed(bits[samples[part]], theirs, words, found[part]), parts)
    place, opposing, compared = found.transpose(1, 0, 2)
    relative = np.append(pool, UNKNOWN)[place]
    kept = (relative != UNKNOWN) & (relative != samples[:, None])
    if identical:
        kept &= survey.has_doubt | (opposing <= 1 + 3 * MOST_DISCORDANT * compared)
    elif not survey.has_doubt and kept.any():
        first, last = survey.genotypes[:, 0], survey.genotypes[:, -1]
        by_chance = 2 * first @ last / np.square(first + last).sum()
        kept &= opposing <= 1 + (MOST_OPPOSING * by_chance + 2 * judge.error) * compared
    return np.column_stack([samples[np.nonzero(kept)[0]], relative[kept]])
