"""Judge the links that a pedigree gives, and recognise the lines that it lists under a cross's parents."""

import functools
import itertools
from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from charf.cohort.likelihoods import LIKELIHOOD, LOG_LIKELIHOOD, penalties
from charf.cohort.pedigree import UNKNOWN
from charf.family.links.trios import FOREIGN, Judge, descent, trios_of
from charf.genotypes import draws, offspring_dosages

FEWEST_CALLS = 5  # of a sample: with those of its sibs, so few can show a line
OUTCROSSED = np.array([1, 0.5, 0.25, 0.03])  # of an offspring, an F2, an F3, and a doubled haploid or inbred line
DIRECT, SELFED, DOUBLED = range(3)
KIND = np.array([DIRECT, SELFED, SELFED, DOUBLED])
PATERNAL = (0.1, 0.25, 0.4, 0.6, 0.75, 0.9)  # the sire's share of a line, by chance or after a backcross
# Log likelihood ratios: that show a sample to be no direct offspring, and the other parent to be wrong too.
INDIRECT, SECOND_WRONG = 6.0, 3.0
SIBS_SAY = 42.0  # the most that the others of a cross add to one, or take from it
TOO_UNLIKELY = 1e9
# A parent of this share of the offspring sets the allele frequencies, so strangers fit about as well, and often better
# by chance. Its links must stand out from the rest, by so many times the distance from their median to their quartile.
DOMINANT, FEWEST_OFFSPRING, NOISE = 0.25, 10, 7
FOLDS, MOST_TOLD = 4, 9.0  # offspring do not overrule a parent's own reads by more than this log likelihood ratio


@dataclass(frozen=True)
class Verdicts:
    """By sample."""

    doubt: np.ndarray  # x 2: the log likelihood ratio against the sire, and against the dam
    kind: np.ndarray
    alone: np.ndarray  # its one known parent is the F1 itself

    @classmethod
    def of(cls, judge: Judge, parents: np.ndarray, is_genome_wide: bool) -> Self:
        typed = judge.survey.typed
        children = np.flatnonzero((parents[: len(typed)] != UNKNOWN).any(axis=1) & (typed >= FEWEST_CALLS))
        trios = trios_of(children, *parents[children].T)
        pairs, genotyped, own = trios[:, 1:], _genotyped(judge, trios), _by_own_calls(judge, trios)
        indirect = _indirect(judge, pairs, own, is_genome_wide)[..., None, None]
        scores = _with_sibs(judge, trios, own, indirect)
        doubt = _doubt(scores + indirect)
        for parent in _dominant(pairs):
            middle, upper = np.quantile(doubt[pairs == parent], [0.5, 0.75])
            doubt[pairs == parent] -= max(0, min(middle, 0) + NOISE * (upper - middle) - judge.decisive)
        selfed = pairs[:, 0] == pairs[:, 1]
        doubt[selfed] = doubt[selfed].max(axis=1, keepdims=True)
        # A sib that is listed as a parent seems to have given what the true one gave, who then looks wrong.
        offspring = np.bincount(pairs.ravel() % (len(parents) + 1))[pairs % (len(parents) + 1)]
        is_sib = np.asarray((parents[pairs] == pairs[:, ::-1, None]).any(axis=2))
        is_sib &= genotyped & genotyped[:, ::-1] & (offspring <= 2)
        doubt = np.where(is_sib, doubt.max(axis=1, keepdims=True), doubt * ~is_sib[:, ::-1])

        foreign = (doubt > judge.decisive) * (len(FOREIGN) - 1)
        kind = KIND[(own + indirect)[np.arange(len(own)), :, *foreign.T].argmax(axis=1)]
        # An animal may be inbred, but not twice from one parent alone: only an inbred line stands for half of an F1.
        holds, is_line = genotyped & (doubt < judge.decisive), genotyped & (kind != DIRECT)[:, None]
        asked, place = np.unique(pairs[is_line], return_inverse=True)
        is_line[is_line] = judge.is_inbred(asked)[place]
        kind[(kind == SELFED) & ~holds.all(axis=1) & ~(holds & is_line).any(axis=1)] = DIRECT

        is_single = (pairs == UNKNOWN).any(axis=1)
        alone = is_single & (kind == DOUBLED) & ~is_line.any(axis=1) & (doubt.max(axis=1) < judge.decisive)
        single = np.flatnonzero(is_single & genotyped.any(axis=1))
        parent = pairs[single].max(axis=1)
        selfings = trios_of(children[single], parent, parent)
        gain = _with_sibs(judge, selfings, _by_own_calls(judge, selfings))[..., 0, 0].max(axis=1)
        gain -= scores[single].max(axis=(1, 2, 3))
        # Where an F1's offspring are the whole cohort, its gametes are the population's, and the two fit alike.
        gain += _of_sibs(gain, parent) + 2 * judge.decisive * judge.is_hybrid(parent)
        alone[single] |= gain > judge.decisive
        doubt[alone] = 0

        verdicts = cls(np.zeros((len(typed), 2)), np.full(len(typed), DIRECT), np.zeros(len(typed), bool))
        verdicts.doubt[children], verdicts.kind[children], verdicts.alone[children] = doubt, kind, alone
        return verdicts

    def with_crosses(self, parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parents, with an F1 for each cross after the other individuals, and those who are doubled."""
        parents, count = parents.copy(), len(self.kind)
        own = parents[:count]
        own[self.alone] = own[self.alone].max(axis=1, keepdims=True)
        lines = np.flatnonzero((self.kind != DIRECT) & (own[:, 0] != own[:, 1]))
        unshared = np.where((own[lines] == UNKNOWN).any(axis=1), lines, UNKNOWN)  # the other parent may differ
        keys = np.column_stack([np.sort(own[lines]), unshared])
        _, first, cross = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        hybrids = own[lines[first]]
        own[lines] = len(parents) + cross[:, None]
        doubled = np.zeros(len(parents) + len(hybrids), bool)
        doubled[:count] = (self.kind == DOUBLED) & (own[:, 0] != UNKNOWN)
        return np.vstack([parents, hybrids]), doubled


def _genotyped(judge: Judge, trios: np.ndarray) -> np.ndarray:
    return (trios[:, 1:] != UNKNOWN) & (trios[:, 1:] < len(judge.survey.typed))


def _dominant(pairs: np.ndarray) -> list[int]:
    parents, counts = np.unique(pairs[pairs != UNKNOWN], return_counts=True)
    return parents[counts >= max(FEWEST_OFFSPRING, DOMINANT * len(pairs))].tolist()


def _of_sibs(gain: np.ndarray, cross: np.ndarray) -> np.ndarray:
    """What the others of each one's cross add to a log likelihood ratio."""
    gain = gain.clip(-INDIRECT, INDIRECT)
    return (np.bincount(cross, gain)[cross] - gain).clip(-SIBS_SAY, SIBS_SAY)


def _doubt(scores: np.ndarray) -> np.ndarray:
    unlikely = SECOND_WRONG * (np.arange(len(FOREIGN)) > 0)
    by_parent = np.stack([(one - unlikely).max(axis=(1, 3)) for one in (scores, scores.swapaxes(2, 3))], axis=1)
    return by_parent[..., 1:].max(axis=2) - by_parent[..., 0]


def _indirect(judge: Judge, pairs: np.ndarray, scores: np.ndarray, is_genome_wide: bool) -> np.ndarray:
    """The log prior odds of each child's OUTCROSSED shares, given the others of its cross."""
    unlikely = judge.decisive * (np.arange(len(FOREIGN)) > 0)
    sire, dam = (np.outer(np.where(np.isin(one, _dominant(pairs)), TOO_UNLIKELY, 1), unlikely) for one in pairs.T)
    by_share = (scores - sire[:, None, :, None] - dam[:, None, None]).max(axis=(2, 3))
    gain = by_share[:, 1:].max(axis=1, initial=-np.inf) - by_share[:, 0]
    sibs = _of_sibs(gain, np.unique(np.sort(pairs), axis=0, return_inverse=True)[1])
    # In one region any sample may be homozygous, so there most sibs or most of the cohort must agree.
    is_possible = is_genome_wide | (sibs > SIBS_SAY / 2) | (2 * np.count_nonzero(gain > 0) > len(gain))
    return np.outer(np.where(is_possible, sibs - INDIRECT, -TOO_UNLIKELY), np.arange(scores.shape[1]) > 0)


def _by_own_calls(judge: Judge, trios: np.ndarray) -> np.ndarray:
    """Trios x OUTCROSSED x the sire's FOREIGN share x the dam's. A parent without genotypes is any stranger."""
    shares, genotyped = OUTCROSSED[: None if judge.survey.ploidy == 2 else 1], _genotyped(judge, trios)
    scores = np.zeros((len(trios), len(shares), len(FOREIGN), len(FOREIGN)))
    for sides in itertools.product((False, True), repeat=2):
        if not (rows := (genotyped == sides).all(axis=1)).any():
            continue
        foreign = [FOREIGN if side else (1,) for side in sides]
        grid = [descent(sire, dam, share) for share in shares for sire, dam in itertools.product(*foreign)]
        uneven = [descent(0, 0, share, paternal) for share in shares[1:] for paternal in PATERNAL if any(sides)]
        found, others = np.hsplit(judge.scores(trios[rows], grid + uneven), [len(grid)])
        found = found.reshape(-1, len(shares), *map(len, foreign))
        if uneven:
            found[:, 1:, 0, 0] = np.maximum(found[:, 1:, 0, 0], others.reshape(len(found), -1, len(PATERNAL)).max(2))
        scores[rows] = found
    return scores


@functools.cache
def _offspring(ploidy: int, outcrossed: float) -> np.ndarray:
    """The probability of each dosage, by the sire's and the dam's."""
    gametes = draws(ploidy, ploidy // 2)
    table = outcrossed * offspring_dosages(ploidy)
    table[..., ::2] += (1 - outcrossed) * (gametes + gametes[:, None]) / 2
    return table.astype(np.float32)


def _with_sibs(judge: Judge, trios: np.ndarray, scores: np.ndarray, prior: np.ndarray | int = 0) -> np.ndarray:
    """The scores again, with the parents' genotypes as their other offspring tell them, which shallow reads do not."""
    if not (judge.survey.has_doubt and len(trios)):
        return scores
    survey, genotyped = judge.survey, _genotyped(judge, trios)
    likelihood = LIKELIHOOD + np.float32(judge.error)
    holds = (_doubt(scores + prior) < judge.decisive) | np.isin(trios[:, 1:], _dominant(trios[:, 1:]))
    outcrossed = OUTCROSSED[(scores + prior)[..., 0, 0].argmax(axis=1)]
    parents, place = np.unique(np.append(np.where(genotyped, trios[:, 1:], UNKNOWN), UNKNOWN), return_inverse=True)
    place, fold = place[:-1].reshape(-1, 2), np.argsort(np.lexsort(trios[:, 1:].T)) % FOLDS
    shape = survey.penalties.shape[1:]
    told, crosses = np.zeros((FOLDS, len(parents), *shape), np.float32), defaultdict(list)
    for row, pair in enumerate(np.where(holds, place, 0).tolist()):
        crosses[tuple(pair)].append(row)
    for pair, rows in crosses.items():
        joint = np.zeros((FOLDS, shape[0], *shape), np.float32)  # of the sire's and the dam's dosage
        for row in rows:
            own = likelihood.take(survey.penalties[trios[row, 0]])
            joint[fold[row]] += np.log(_offspring(survey.ploidy, outcrossed[row]) @ own)
        joint = joint.sum(axis=0) - joint
        joint = np.exp(joint - joint.max(axis=(1, 2), keepdims=True)) + np.float32(1e-30)
        sire, dam = (
            likelihood.take(survey.penalties[one]) * survey.priors[survey.prior_of[one]] for one in parents[list(pair)]
        )
        if pair[0] == pair[1]:
            told[:, pair[0]] += np.log(np.einsum("fssm->fsm", joint))
        else:
            told[:, pair[0]] += np.log(np.einsum("fsdm,dm->fsm", joint, dam))
            told[:, pair[1]] += np.log(np.einsum("fsdm,sm->fdm", joint, sire))
    told = (told - told.max(axis=2, keepdims=True)).clip(-MOST_TOLD)
    scores = scores.copy()
    for number in range(FOLDS):
        known = told[number] + LOG_LIKELIHOOD.take(survey.penalties[parents])
        informed = survey.with_rows(penalties(np.exp(known - known.max(axis=1, keepdims=True))), parents)
        rows = fold == number
        asked = trios_of(trios[rows, 0], *np.where(genotyped, len(survey.typed) + place, UNKNOWN)[rows].T)
        scores[rows] = _by_own_calls(Judge(informed, judge.error), asked)
    return scores
