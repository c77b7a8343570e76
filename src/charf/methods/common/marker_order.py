"""Linkage maps for markers without one, or on scaffolds in no order.

A map need only be rough, since relatives share long segments. Several that are drawn at random err in different places.
"""

import numpy as np

from charf.cohort.block import Sites
from charf.methods.common.factors import centred, thinned
from charf.methods.common.ld import Score, unit_rows

FRAME_MARKERS, FRAME_SHARE = 1_500, 0.8  # at most: those that are put in order, among which all are then placed
END_MARKERS = 20  # of two groups, that decide which way round they are joined
SMOOTHING, PLACINGS = 10, 5  # the markers over which scores are averaged, and how often the frame's are placed anew
NEAR = 8  # markers
SIGNIFICANT = 3  # standard errors
SAMPLES = 512


def draw_order(score: Score, scaffold: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The markers of a `scaffold` stay together, in their order or in reverse."""
    markers = np.arange(len(scaffold))
    frame = rng.permutation(markers)[: min(FRAME_MARKERS, int(FRAME_SHARE * len(markers)))]
    if len(frame) < 2:
        return markers
    scores = score(frame, slice(None))
    scores[np.arange(len(frame)), frame] = 0
    among = scores[:, frame]
    order = _joined((among + among.T) / 2)
    for _ in range(PLACINGS):
        order = order[np.argsort(_smoothed(among[np.ix_(order, order)]).argmax(axis=0), kind="stable")]
    profiles, firsts = _smoothed(scores[order]), np.flatnonzero(np.diff(scaffold, prepend=-1))
    group = np.searchsorted(firsts, markers, "right") - 1
    place, own = np.add.reduceat(profiles, firsts, axis=1).argmax(axis=0)[group], profiles.argmax(axis=0)
    along = markers - (np.bincount(group, markers) / np.bincount(group))[group]
    reverse = np.bincount(group, along * np.clip(own - place, -END_MARKERS, END_MARKERS))[group] < 0
    return np.lexsort((np.where(reverse, -markers, markers), rng.permutation(len(firsts))[group], place))


def _smoothed(scores: np.ndarray) -> np.ndarray:
    from scipy.ndimage import gaussian_filter1d  # a slow import, which mapped markers never need

    return gaussian_filter1d(scores, SMOOTHING, axis=0, truncate=2.5)


def _joined(scores: np.ndarray) -> np.ndarray:
    """Groups of markers are merged by average linkage, each pair by the ends that are most alike."""
    from scipy.cluster.hierarchy import linkage

    groups = list(np.arange(len(scores))[:, None])
    for pair in linkage(scores.max() - scores[np.triu_indices(len(scores), 1)], "average")[:, :2].astype(int):
        first, second = (np.stack([groups[index], groups[index][::-1]]) for index in pair)
        near, far = (np.linspace(1, 0, min(2 * END_MARKERS, side.shape[1]) + 1)[:-1] ** 2 for side in (first, second))
        ends = scores[first[:, None, : len(near), None], second[None, :, None, : len(far)]]
        one, other = divmod(int((near @ ends @ far).argmax()), 2)
        groups.append(np.concatenate([first[one, ::-1], second[other]]))
    return groups[-1]


def follow_each_other(dosage: np.ndarray, scaffold: np.ndarray) -> bool:
    """Whether scaffolds come in the genome's order: each is then in stronger LD with the next than with a far one."""
    values, gains = unit_rows(centred(thinned(dosage, SAMPLES))[0]), np.zeros(len(scaffold))
    for lag in range(1, NEAR + 1):
        near, far = (
            np.einsum("ij,ij->i", values, np.roll(values, -by, axis=0)) for by in (lag, lag + len(values) // 3)
        )
        gains += (near * near - far * far) * (scaffold != np.roll(scaffold, -lag))
    gains = np.add.reduceat(gains, np.flatnonzero(np.diff(scaffold, prepend=-1)))
    return bool(gains.sum() > SIGNIFICANT * np.linalg.norm(gains))


def as_one_contig(sites: Sites, order: np.ndarray, keeps_distances: bool) -> Sites:
    """Where two contigs meet, the markers lie as far apart as the furthest do elsewhere."""
    within = (np.diff(sites.contig[order]) == 0) & keeps_distances
    steps = np.abs(np.diff(sites.position[order])) * within
    position = np.append(0, np.where(within, steps, steps.max(initial=1)).cumsum())
    return Sites(sites.variant[order], np.zeros_like(order), position)
