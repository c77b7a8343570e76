"""A forest for each marker, trained on every sample in which that marker is known."""

import numpy as np

from charf.cores import spread
from charf.kernels.forest import Growth
from charf.kernels.marker_forests import predict_markers
from charf.kernels.planes import genotype_chances, pack, pack_levels
from charf.kernels.tree_nodes import workspace
from charf.methods.linkage import Partners

TASK_CALLS = 200_000
P = dict(tries=32, pack=2.0, shrink=1.0, decay=0.15, rounds=6, first=1, keep=1, r2=0.0)


def predict(
    dosage: np.ndarray,
    ploidy: int,
    targets: np.ndarray,
    partners: Partners,
    *,
    features: np.ndarray | None = None,
    trees: int = 12,
    flank: int = 32,
    seed: int = 0,
) -> np.ndarray:
    """Return float32 probabilities, targets x (ploidy + 1), in the order of `np.nonzero(targets)`.

    A marker's trees split on the `flank` markers to each side and on its partners. They read those from `features`,
    the same markers with their gaps filled. Without `features` the forests fill the gaps themselves, in rounds.
    """
    levels = pack_levels(dosage, ploidy)
    predictors = _predictors(partners, flank)
    if features is not None:
        splits = pack_levels(features, ploidy)[:, 1:]
        return genotype_chances(_vote(levels, splits, pack(targets), predictors, trees, seed))

    # In the first round a gap may side with either branch. Later rounds see a fresh draw from the votes so far.
    missing = dosage < 0
    gaps, wanted = np.flatnonzero(missing), pack(missing)
    rounds = min(P["rounds"], max(1, trees // 2))
    each = trees // rounds
    rng = np.random.default_rng(seed)
    splits = np.concatenate([levels[:, 1:], levels[:, 1:] | ~levels[:, :1]], axis=1)
    at_least = _vote(levels, splits, wanted, predictors, each * P["first"], seed)
    drawn = dosage.copy()
    for done in range(1, rounds):
        chance = rng.random(len(gaps), np.float32)
        drawn.ravel()[gaps] = sum((at_least[:, level] > chance).view(np.int8) for level in range(ploidy))
        votes = _vote(levels, pack_levels(drawn, ploidy)[:, 1:], wanted, predictors, each, int(rng.integers(2**62)))
        at_least += (votes - at_least) * np.float32(2 / (done + 1 + P["keep"]))
    return genotype_chances(at_least[targets.ravel()[gaps]])


def _vote(
    levels: np.ndarray,
    splits: np.ndarray,
    wanted: np.ndarray,
    predictors: tuple[np.ndarray, np.ndarray],
    trees: int,
    seed: int,
) -> np.ndarray:
    """The wanted calls' chances of at least 1, 2, ... copies."""
    ploidy, words = levels.shape[1] - 1, levels.shape[2]
    planes = np.concatenate([levels, splits], axis=1).reshape(-1, words)
    counts = np.bitwise_count(wanted).sum(axis=1, dtype=np.int64)
    ends = np.concatenate([[0], counts.cumsum()])
    at_least = np.empty((ends[-1], ploidy), np.float32)
    growth = Growth(trees, P["tries"], P["shrink"])
    asked = np.flatnonzero(counts)
    size = max(1, TASK_CALLS // (64 * words))

    def run(start: int) -> None:
        markers = asked[start : start + size]
        out = at_least[ends[markers[0]] :].ravel()
        work = workspace(words, predictors[0].shape[1] * splits.shape[1], ploidy)
        predict_markers(work, planes, ploidy, wanted, markers, *predictors, growth, np.uint64(seed), out)

    spread(run, range(0, len(asked), size))
    return at_least


def _predictors(partners: Partners, flank: int) -> tuple[np.ndarray, np.ndarray]:
    """Each marker's neighbours and partners, and how much its trees prefer each."""
    markers = np.arange(len(partners.index), dtype=np.int32)[:, None]
    steps = np.arange(1, flank + 1, dtype=np.int32)
    neighbours = markers + np.concatenate([-steps, steps])
    neighbours[neighbours >= len(markers)] = -1
    predictors = np.concatenate([neighbours, partners.index], axis=1)
    distance = np.abs(predictors - markers).astype(np.float32)
    preference = (1 + distance) ** -np.float32(P["decay"] if flank else 0)
    return predictors, preference
