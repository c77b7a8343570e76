"""From the mean allele of a haplotype's donors to its probability, learnt from panel samples cut down to the chip."""

import numpy as np

# The logarithms of the eight weights of `calibrate`, at a frequency of 1/2 and for each e-fold of it.
FIRST_GUESS = np.array([np.log([1e-3, 0.02, 1, 0.2, 1e-3, 0.02, 1, 0.2]), [0.7, 0.3, 0, 0, 0, 0, 0, 0]])
FLOORS = [0, 4]  # which of them are constant terms
PRECISION = np.array([[0.3], [10.0]])  # of a normal prior around them
MOST_CALLS = 20_000
PLAIN_SHARE = 0.02  # how often a call that is plainly right is drawn, beside a doubtful one
STEPS = 10
LEAST = 1e-5  # added to each probability, so that no one call can lead the steps astray
LINKED_CALLS = 5  # that are worth one, since neighbours err together


def weights_at(parameters: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """Float32, 8 x markers."""
    return np.exp(parameters[0, :, None] + parameters[1, :, None] * np.log(2 * frequency + 1e-6)).astype(np.float32)


def fit(
    copied: np.ndarray,
    autozygous: np.ndarray,
    frequency: np.ndarray,
    truth: np.ndarray,
    mismatch: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """The parameters under which the true dosages are likeliest, by Fisher scoring. `copied` is 2 x calls.

    An allele that no donor has may be too rare to count here. The typed markers' rate of `mismatch` is then the guide.
    """
    guess = FIRST_GUESS.copy()
    guess[0, FLOORS] = np.minimum(guess[0, FLOORS], np.log(mismatch))
    error = np.abs(copied.sum(axis=0) - truth) + (copied * (1 - copied)).sum(axis=0)
    often = np.minimum(1, PLAIN_SHARE + 5 * error)
    often *= min(1, MOST_CALLS / max(1, often.sum()))
    kept = np.flatnonzero(rng.random(len(often), np.float32) < often)
    p, same, frequency, importance = copied[:, kept].clip(0, 1), autozygous[kept], frequency[kept], 1 / often[kept]
    importance /= LINKED_CALLS
    true = np.arange(3)[:, None] == truth[kept]
    bases = np.stack([side**power for side in (p, 1 - p) for power in (0, 0.5, 1, 2)])
    covariates = np.stack([np.ones_like(frequency), np.log(2 * frequency)]).astype(np.float32)
    parameters, precision = guess, np.broadcast_to(PRECISION, FIRST_GUESS.shape).ravel()
    best, best_score, step = parameters, -np.inf, np.zeros_like(parameters)
    for _ in range(STEPS):
        parameters = best + step
        terms = bases * weights_at(parameters, frequency)[:, None]
        summed = terms.sum(axis=0)
        minor = terms[:4].sum(axis=0) / summed
        slopes = terms * (((np.arange(8) < 4)[:, None, None] - minor) / summed)  # of `minor`
        mean, mean_slope = minor.mean(axis=0), slopes.mean(axis=1)
        both = (1 - same) * minor[0] * minor[1] + same * minor.min(axis=0)
        both_slope = (1 - same) * (slopes[:, 0] * minor[1] + slopes[:, 1] * minor[0])
        both_slope += same * np.where(minor[0] < minor[1], slopes[:, 0], slopes[:, 1])
        probability = np.stack([1 - 2 * mean + both, 2 * (mean - both), both]).clip(0) + np.float32(LEAST)
        score = (np.log(probability) * true).sum(axis=0) @ importance - (
            PRECISION * (parameters - guess) ** 2
        ).sum() / 2
        if not score > best_score:
            step /= 3
            continue
        best, best_score = parameters, score
        slope = np.stack([both_slope - 2 * mean_slope, 2 * (mean_slope - both_slope), both_slope], axis=1)
        slope = (covariates[:, None, None] * slope).reshape(len(precision), -1)
        gradient = slope @ (true * importance / probability).ravel() - precision * (parameters - guess).ravel()
        information = (slope * (importance / probability).ravel()) @ slope.T + np.diag(precision)
        step = np.linalg.solve(information, gradient).reshape(parameters.shape)
        step /= max(1, np.abs(step).max())
    return best
