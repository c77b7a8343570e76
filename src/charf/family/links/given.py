"""Judge the links that a pedigree gives, and recognise the lines that it lists under a cross's parents."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from charf.cohort.likelihoods import LIKELIHOOD, LOG_LIKELIHOOD, penalties
from charf.cohort.pedigree import UNKNOWN
from charf.family.links.survey import draws
from charf.family.links.trios import FOREIGN, Judge, descent, trios_of

OUTCROSSED = (1, 0.5, 0.25, 0.03)  # of an offspring, an F2, an F3, and a doubled haploid or inbred line
DIRECT, SELFED, DOUBLED = range(3)
KIND = np.array([DIRECT, SELFED, SELFED, DOUBLED])
FAILS = 5.5  # a log likelihood ratio
INDIRECT = 6.0  # what it takes to show that a sample is not its parents' direct offspring
FOLDS, TRUSTED = 4, 8
SIBS_SAY = 10.0  # the most that the others of a cross add to that, or take from it


@dataclass(frozen=True)
class Verdicts:
    """By sample."""

    doubt: np.ndarray  # x 2: the log likelihood ratio against the sire, and against the dam
    kind: np.ndarray
    alone: np.ndarray  # its one known parent is the F1 itself

    @classmethod
    def of(cls, judge: Judge, parents: np.ndarray, is_genome_wide: bool) -> Self:
        count = len(judge.survey.typed)
        children = np.flatnonzero((parents[:count] != UNKNOWN).any(axis=1))
        pairs = parents[children]
        genotyped = (pairs != UNKNOWN) & (pairs < count)
        shares = OUTCROSSED if judge.survey.ploidy == 2 else OUTCROSSED[:1]
        scores = _scores(judge, trios_of(children, *pairs.T), shares)
        if judge.survey.has_doubt:
            scores = _with_sibs(judge, trios_of(children, *pairs.T), scores, shares)
        if len(shares) > 1:
            gain = scores[:, 1:].max(axis=(1, 2, 3)) - scores[:, 0].max(axis=(1, 2))
            gain, cross = gain.clip(-INDIRECT, INDIRECT), np.unique(np.sort(pairs), axis=0, return_inverse=True)[1]
            sibs = (np.bincount(cross, gain)[cross] - gain).clip(-SIBS_SAY, SIBS_SAY)
            # In one region any sample may be homozygous, so there most sibs or most of the cohort must agree.
            is_possible = is_genome_wide | (sibs == SIBS_SAY) | (2 * np.count_nonzero(gain > 0) > len(gain))
            scores[:, 1:] += np.where(is_possible, sibs.clip(max=INDIRECT) - INDIRECT, -np.inf)[:, None, None, None]
        doubt, kind, alone = np.zeros((count, 2)), np.full(count, DIRECT), np.zeros(count, bool)
        doubt[children] = _doubt(scores)
        # Where each fits alone, a parent of many is trusted over one of few, which may be the child's sib.
        family = np.bincount(pairs.ravel() % (len(parents) + 1))[pairs % (len(parents) + 1)]
        unmated = np.stack([scores[..., -1].max(axis=1), scores[..., -1, :].max(axis=1)], axis=1)
        by_itself = unmated[..., 1:].max(axis=2) - unmated[..., 0]
        is_wronged = (doubt[children] > FAILS) & (by_itself < FAILS) & (family >= TRUSTED * family[:, ::-1])
        wronged = children[is_wronged.any(axis=1)]
        doubt[wronged] = np.where(is_wronged[is_wronged.any(axis=1)], 0, doubt[wronged].max(axis=1, keepdims=True))
        selfed = children[pairs[:, 0] == pairs[:, 1]]
        doubt[selfed] = doubt[selfed].max(axis=1, keepdims=True)
        kind[children] = KIND[scores.max(axis=(2, 3)).argmax(axis=1)]

        # An animal may be inbred, but not twice from one parent alone: only an inbred line stands for half of an F1.
        lines = np.zeros(count + 1, bool)
        asked = np.unique(pairs[genotyped & (kind[children, None] == SELFED)])
        lines[asked] = judge.is_inbred(asked)
        holds = genotyped & (doubt[children] < FAILS)
        is_cross = holds.all(axis=1) | (holds & lines[np.where(genotyped, pairs, UNKNOWN)]).any(axis=1)
        kind[children[(kind[children] == SELFED) & ~is_cross]] = DIRECT

        single = np.flatnonzero((pairs == UNKNOWN).any(axis=1))
        parent = pairs[single].max(axis=1)
        fits = judge.scores(trios_of(children[single], parent, parent), [descent(outcrossed=one) for one in shares])
        gain = fits.max(axis=1) - scores[single].max(axis=(1, 2, 3))
        # Where an F1's offspring are the whole cohort, its gametes are the population's, and the two fit alike.
        is_f1 = (gain > FAILS) | ((gain > -FAILS) & judge.is_hybrid(parent))
        alone[children[single]] = np.where(parent < count, is_f1, kind[children[single]] == DOUBLED)
        doubt[alone] = 0
        return cls(doubt, kind, alone)

    def with_crosses(self, parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parents, with an F1 for each cross after the other individuals, and those who are doubled."""
        parents, count = parents.copy(), len(self.kind)
        own = parents[:count]
        alone = self.alone & (own == UNKNOWN).any(axis=1)
        own[alone] = own[alone].max(axis=1, keepdims=True)
        lines = np.flatnonzero((self.kind != DIRECT) & (own[:, 0] != own[:, 1]))
        unshared = np.where((own[lines] == UNKNOWN).any(axis=1), lines, UNKNOWN)  # the other parent may differ
        keys = np.column_stack([np.sort(own[lines]), unshared])
        _, first, cross = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        hybrids = own[lines[first]]
        own[lines] = len(parents) + cross[:, None]
        doubled = np.zeros(len(parents) + len(hybrids), bool)
        doubled[:count] = (self.kind == DOUBLED) & (own[:, 0] != UNKNOWN)
        return np.vstack([parents, hybrids]), doubled


def _scores(judge: Judge, trios: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Trios x outcrossed shares x the sire's foreign share x the dam's. A parent without genotypes is any stranger."""
    genotyped = (trios[:, 1:] != UNKNOWN) & (trios[:, 1:] < len(judge.survey.typed))
    scores = np.zeros((len(trios), len(shares), len(FOREIGN), len(FOREIGN)))
    for sides in itertools.product((False, True), repeat=2):
        rows = (genotyped == sides).all(axis=1)
        foreign = [FOREIGN if side else (1,) for side in sides]
        grid = [descent(sire, dam, share) for share in shares for sire, dam in itertools.product(*foreign)]
        scores[rows] = judge.scores(trios[rows], grid).reshape(-1, len(shares), *map(len, foreign))
    return scores


def _doubt(scores: np.ndarray) -> np.ndarray:
    by_parent = np.stack([scores.max(axis=(1, 3)), scores.max(axis=(1, 2))], axis=1)
    return by_parent[..., 1:].max(axis=2) - by_parent[..., 0]


def _with_sibs(judge: Judge, trios: np.ndarray, scores: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """The scores again, with the parents' genotypes as their other offspring tell them, which shallow reads do not."""
    survey, count = judge.survey, len(judge.survey.typed)
    likelihood, meiosis = LIKELIHOOD + np.float32(judge.error), draws(survey.ploidy, survey.ploidy // 2)
    holds = (_doubt(scores) < FAILS) & (scores.max(axis=(2, 3)).argmax(axis=1) == 0)[:, None]
    genotyped = (trios[:, 1:] != UNKNOWN) & (trios[:, 1:] < count)
    parents, place = np.unique(np.where(genotyped, trios[:, 1:], UNKNOWN), return_inverse=True)
    fold = np.argsort(np.lexsort(trios[:, 1:].T)) % FOLDS
    told = np.zeros((FOLDS, len(parents), *survey.penalties.shape[1:]), np.float32)
    for row, side in np.argwhere(holds & genotyped):
        mate = parents[place[row, 1 - side]] if holds[row, 1 - side] else UNKNOWN
        gamete = meiosis.T @ (likelihood.take(survey.penalties[mate]) * survey.priors[survey.prior_of[mate]])
        own = likelihood.take(survey.penalties[trios[row, 0]])
        fits = [(own[size : size + len(gamete)] * gamete).sum(axis=0) for size in range(len(gamete))]
        told[fold[row], place[row, side]] += np.log(meiosis @ fits)
    scores = scores.copy()
    for number in range(FOLDS):
        known = told.sum(axis=0) - told[number] + LOG_LIKELIHOOD.take(survey.penalties[parents])
        informed = survey.with_rows(penalties(np.exp(known - known.max(axis=1, keepdims=True))), parents)
        rows = fold == number
        asked = trios_of(trios[rows, 0], *np.where(genotyped, count + place, UNKNOWN)[rows].T)
        scores[rows] = _scores(Judge(informed, judge.error), asked, shares)
    return scores
