"""How well a child's calls fit a sire and a dam, under hypotheses of its descent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from charf.cohort.likelihoods import LIKELIHOOD, NEARLY_SURE
from charf.cohort.pedigree import UNKNOWN
from charf.cores import spread
from charf.family.links.survey import Survey
from charf.genotypes import draws
from charf.kernels.family import relatives

TRIOS_AT_ONCE = 2048
# The share of a gamete that is not its supposed parent's: none, or as if that were a sib, an uncle or a stranger.
FOREIGN = (0, 0.25, 0.5, 1)
SLIGHT = 0.08
ERRORS = np.geomspace(0.001, 0.064, 7)
DEFAULT_ERROR, LENIENT_ERROR = (0.004, 0.04), 0.04  # the first for certain calls, and then for shallow reads
DECISIVE = (4.0, 5.0)  # the log likelihood ratio at which a link fails, likewise
CAUTION = 1.5  # times the likeliest error, since errors come in runs
UNSEEN = 3  # errors for each that makes a trio impossible
LEARNT_FROM = (3, 300)  # trios


def descent(sire: float = 0, dam: float = 0, outcrossed: float = 1, paternal: float = 0.5) -> np.ndarray:
    """The kernel's weights for these foreign shares. Where a child is not `outcrossed`, one gamete came twice."""
    crossed = np.outer([1 - sire, sire], [1 - dam, dam]).ravel()
    doubled = paternal * np.array([1 - sire, 0, sire]) + (1 - paternal) * np.array([0, 1 - dam, dam])
    return np.array([*outcrossed * crossed, *(1 - outcrossed) * doubled, 0])


def sharing(none: float, one: float, both: float) -> np.ndarray:
    """Those for a relative in the sire's place, who shares so many alleles by descent at these shares of the genome."""
    weights = np.zeros(relatives.TERMS)
    weights[[relatives.NEITHER, relatives.SIRE, relatives.IDENTICAL]] = none, one, both
    return weights


def trios_of(child: np.ndarray, sire: np.ndarray | int, dam: np.ndarray | int = UNKNOWN) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(child, sire, dam))


@dataclass(frozen=True)
class Judge:
    survey: Survey
    error: float  # the likelihood that is left to every dosage of a call

    @property
    def decisive(self) -> float:
        return DECISIVE[self.survey.has_doubt]

    @classmethod
    def learnt(cls, survey: Survey, trios: np.ndarray) -> "Judge":
        """From those of some supposed trios that are not plainly wrong."""
        trios = trios[:: len(trios) // LEARNT_FROM[1] + 1]
        own = [descent(outcrossed=share) for share in (1, 0.5, 0)]
        scores = cls(survey, LENIENT_ERROR).scores(trios, [*own, descent(0.5, 0), descent(0, 0.5)])
        trios = trios[scores.argmax(axis=1) < len(own)]
        if len(trios) < LEARNT_FROM[0]:
            return cls(survey, DEFAULT_ERROR[survey.has_doubt])
        strangers = [descent(1, 1, share) for share in (1, 0.5, 0)]
        scores = np.array([cls(survey, error).scores(trios, own + strangers) for error in ERRORS])
        gain = scores[..., : len(own)].max(axis=2) - scores[..., len(own) :].max(axis=2)
        error = CAUTION * ERRORS[np.median(gain - gain[-1], axis=1).argmax()]
        if survey.has_doubt:
            return cls(survey, max(error, DEFAULT_ERROR[True]))
        # In one family any error fits about as well, so the calls that no gametes explain set a bound.
        fits = scores[:2, :, 1 - (survey.ploidy > 2)]
        impossible = (fits[1] - fits[0]) / np.log(ERRORS[1] / ERRORS[0]) / survey.typed[trios[:, 0]].clip(1)
        return cls(survey, min(error, CAUTION * ERRORS[0] + UNSEEN * float(np.median(impossible))))

    def scores(self, trios: np.ndarray, hypotheses: Sequence[np.ndarray]) -> np.ndarray:
        """Log likelihoods, trios x hypotheses. A parent without genotypes counts as unknown."""
        survey, scores = self.survey, np.empty((len(trios), len(hypotheses)))
        trios = np.ascontiguousarray(np.where(trios < len(survey.typed), trios, UNKNOWN), np.int64)
        weights, likelihood = np.array(hypotheses, np.float32), LIKELIHOOD + np.float32(self.error)
        model = (
            survey.penalties,
            likelihood,
            survey.priors,
            survey.prior_of,
            survey.rarity,
            draws(survey.ploidy, survey.ploidy // 2),
        )
        parts = [slice(start, start + TRIOS_AT_ONCE) for start in range(0, len(trios), TRIOS_AT_ONCE)]
        spread(lambda part: relatives.trio_likelihoods(*model, trios[part], weights, scores[part]), parts)
        return scores

    def is_inbred(self, samples: np.ndarray) -> np.ndarray:
        scores = self.scores(trios_of(samples, UNKNOWN), [descent(1, 1, share) for share in (0.1, 0.5)])
        return scores[:, 0] > scores[:, 1]

    def is_hybrid(self, individuals: np.ndarray) -> np.ndarray:
        """Whether each is heterozygous at nearly all markers, as the F1 of a cohort of one cross is."""
        distinct, index = np.unique(np.minimum(individuals, len(self.survey.typed)), return_inverse=True)
        balanced = self.survey.penalties[distinct, self.survey.ploidy // 2]
        typed = np.append(self.survey.typed, 0)[distinct]
        return (np.count_nonzero(balanced >= NEARLY_SURE, axis=1) < 0.05 * typed)[index] & (not self.survey.has_doubt)
