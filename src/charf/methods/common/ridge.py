"""Ridge regression of each marker on the others in its window, with the sample's own row left out."""

from dataclasses import dataclass

import numpy as np

from charf.cores import spread
from charf.probability import normalised, softmax

CHECKED_SAMPLES = 512
LARGEST_INVERSE = 1024
WINDOW_CALLS = 10_000_000  # at most, unless that leaves fewer than NARROWEST markers
NARROWEST = 64
RARE_VARIANCE = 0.02  # added to a marker's, so that one without any is penalised too


@dataclass(frozen=True)
class Window:
    width: int
    penalty: float  # relative to a window's total variance; with a `taper`, to each marker's
    taper: float = 0  # the markers over which covariances are made to fall by a factor of e


class Estimates:
    """Dosages with guesses in their gaps, a byte each."""

    def __init__(self, dosage: np.ndarray, ploidy: int) -> None:
        self.dosage, self.ploidy = dosage, ploidy
        self.per_copy = 255 // ploidy
        self.values = dosage.view(np.uint8) * np.uint8(self.per_copy)

    def fill(self, gaps: np.ndarray, expected: np.ndarray) -> None:
        self.values[gaps] = np.rint(np.clip(expected, 0, self.ploidy) * self.per_copy)

    def fill_with_means(self, frequencies: np.ndarray) -> None:
        gaps, means = self.dosage < 0, frequencies @ np.arange(self.ploidy + 1, dtype=np.float32)
        self.fill(gaps, means.repeat(np.count_nonzero(gaps, axis=1)))


def predict(estimates: Estimates, targets: np.ndarray, shape: Window) -> np.ndarray:
    """Return targets x 2: the expected dosage, and the variance of the marker's errors on known calls."""
    (markers, samples), width = targets.shape, shape.width
    if samples > LARGEST_INVERSE:
        width = min(width, LARGEST_INVERSE, max(NARROWEST, WINDOW_CALLS // samples))
    asked = np.flatnonzero(targets.any(axis=1))
    if not len(asked):
        return np.empty((0, 2), np.float32)
    step = markers if width >= markers else width // 2
    some = slice(None, None, -(-samples // CHECKED_SAMPLES))

    def predict_window(start: int) -> np.ndarray:
        stop = min(start + step, asked[-1] + 1)
        first = max(0, min((start + stop - width) // 2, markers - width))
        window = estimates.values[first : first + width] * np.float32(1 / estimates.per_copy)
        rows = slice(start - first, stop - first)
        expected = _tapered(window, rows, shape) if shape.taper else leave_both_out(window, rows, shape.penalty)
        checked = estimates.dosage[start:stop, some]
        errors = (expected[:, some] - checked) * (checked >= 0)
        variance = (np.einsum("ij,ij->i", errors, errors) + 0.5) / (np.count_nonzero(checked >= 0, axis=1) + 1)
        wanted = targets[start:stop]
        return np.stack([expected[wanted], variance.repeat(np.count_nonzero(wanted, axis=1))], axis=1, dtype=np.float32)

    return np.concatenate(spread(predict_window, range(asked[0], asked[-1] + 1, step)))


def around(prediction: np.ndarray, ploidy: int) -> np.ndarray:
    """Probabilities, dosages x calls, that fall off from the predicted means as the variances say."""
    distance = np.arange(ploidy + 1, dtype=np.float32)[:, None] - prediction[:, 0]
    return softmax(-distance * distance / (2 * prediction[:, 1] + np.float32(0.05)))


def prior(prediction: np.ndarray, frequencies: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Those as targets x dosages, leaning to each marker's genotype frequencies: an inbred's 0.9 is no heterozygote."""
    shape = np.sqrt(frequencies).repeat(np.count_nonzero(targets, axis=1), axis=0)
    return normalised(around(prediction, frequencies.shape[1] - 1).T * shape + np.float32(1e-8))


def _tapered(window: np.ndarray, rows: slice, shape: Window) -> np.ndarray:
    """Far covariances are mostly noise. Here a call's own sample stays among the others."""
    centred, index = window - window.mean(axis=1, keepdims=True), np.arange(len(window))
    covariance = centred @ centred.T * np.exp(np.abs(index[:, None] - index) / -shape.taper, dtype=np.float32)
    covariance[index, index] += shape.penalty * (covariance.diagonal() + RARE_VARIANCE * window.shape[1])
    precision = np.linalg.inv(covariance)
    return window[rows] - precision[rows] @ centred / precision.diagonal()[rows, None]


def leave_both_out(window: np.ndarray, rows: slice, penalty: float) -> np.ndarray:
    """Predict each call of `rows` from the other markers, with weights fitted on the other samples."""
    centred = window - window.mean(axis=1, keepdims=True)
    return window[rows] - left_out_errors(centred, rows, penalty * np.vdot(centred, centred) / window.shape[1] + 0.5)


def left_out_errors(centred: np.ndarray, rows: slice, penalty: float, floor: float = 1e-3) -> np.ndarray:
    """The errors of those predictions under an absolute `penalty`, with one less a leverage kept above `floor`.

    One inverse gives them all in closed form. It is taken over markers or samples, whichever are fewer.
    """
    (markers, samples), ridge = centred.shape, np.float32(penalty)
    if markers <= samples:
        precision = np.linalg.inv(centred @ centred.T + ridge * np.eye(markers, dtype=np.float32))
        weighted = precision @ centred
        diagonal = precision.diagonal()[rows, None]
        unexplained = 1 - np.einsum("ij,ij->j", weighted, centred)
        weighted = weighted[rows]
    else:
        precision = np.linalg.inv(centred.T @ centred + ridge * np.eye(samples, dtype=np.float32))
        weighted = centred[rows] @ precision
        diagonal = (1 - np.einsum("ij,ij->i", weighted, centred[rows]))[:, None] / ridge
        unexplained = ridge * precision.diagonal()
    residual = weighted / np.maximum(diagonal, np.float32(1e-12))
    return residual / np.maximum(unexplained - 1 / samples + residual * weighted, np.float32(floor))
