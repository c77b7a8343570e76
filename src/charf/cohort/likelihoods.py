"""What a call's own reads say of its dosage. Blocks hold that as a penalty of a byte for each dosage."""

import functools

import numpy as np

from charf.genotypes import MISSING

PER_PHRED = 4  # units of a penalty, which is 0 for the likeliest dosage
RULED_OUT = 255
SURE = 40 * PER_PHRED  # a call is in doubt unless every other dosage has this much more of a penalty
NEARLY_SURE = 24 * PER_PHRED  # such a call is wrong about as often as a copied allele
LOG_LIKELIHOOD = (np.arange(RULED_OUT + 1) * (-np.log(10) / 10 / PER_PHRED)).astype(np.float32)  # by penalty
LIKELIHOOD = np.exp(LOG_LIKELIHOOD)


def penalties(likelihood: np.ndarray) -> np.ndarray:
    """Of likelihoods whose largest is 1."""
    return np.rint(np.log(np.maximum(likelihood, LIKELIHOOD[-1])) / LOG_LIKELIHOOD[1]).astype(np.uint8)


def certain_likelihood(ploidy: int) -> np.ndarray:
    """Of each dosage, in a row for each certain call and a last one, which MISSING picks, for a gap."""
    return np.vstack([np.eye(ploidy + 1), np.ones(ploidy + 1)]).astype(np.float32)


def has_evidence(penalty: np.ndarray) -> np.ndarray:
    return functools.reduce(np.bitwise_or, np.moveaxis(penalty, -1, 0)) > 0


def sure_dosage(penalty: np.ndarray, sure: int = SURE) -> np.ndarray:
    """The one dosage that a call's evidence leaves, or MISSING."""
    count, dosage = np.zeros((2, *penalty.shape[:-1]), np.int8)
    for copies, left in enumerate(np.moveaxis(penalty < sure, -1, 0).view(np.int8)):
        count += left
        dosage += left * np.int8(copies)
    return dosage | (count != 1) * np.int8(MISSING)
