"""The haploid cluster kernel against a plain forward-backward pass."""

import numpy as np

from charf.kernels.hmm.pooling import GAP, Pools, visit_haplotypes


def posterior(emitted, switch):
    markers, clusters = emitted.shape
    steps = [(1 - rate) * np.eye(clusters) + rate / clusters for rate in switch]
    forward, backward = np.ones((2, markers + 1, clusters))
    for marker in range(markers):
        forward[marker + 1] = forward[marker] @ steps[marker] * emitted[marker]
        backward[-marker - 2] = steps[markers - marker - 1] @ (backward[-marker - 1] * emitted[-marker - 1])
    joint = (forward * backward)[1:]
    return joint / joint.sum(axis=1, keepdims=True)


def test_counts_and_gaps_follow_the_posterior():
    rng = np.random.default_rng(0)
    alleles, ones = rng.integers(3, size=(5, 40), dtype=np.uint8), rng.beta(0.3, 0.3, (40, 32)).clip(1e-4, 1 - 1e-4)
    emission, switch = np.stack([1 - ones, ones], axis=1), np.r_[1, rng.random(19) / 5, 1, rng.random(19) / 5, 1]
    pools = Pools(emission.astype(np.float32), switch.astype(np.float32), np.zeros(emission.shape, np.float32))
    predicted, counts = np.zeros(alleles.shape, np.float32), np.zeros((40, 3, 32))
    visit_haplotypes(alleles, pools, np.zeros((41, 2, 32), np.float32), predicted)
    for own, means in zip(alleles, predicted, strict=True):
        states = posterior(np.append(emission, np.ones((40, 1, 32)), axis=1)[np.arange(40), own], switch)
        counts[np.arange(40), own] += states
        np.testing.assert_allclose(means, (states * ones).sum(axis=1) * (own == GAP), atol=1e-4)
    np.testing.assert_allclose(pools.counts, counts[:, :GAP], atol=1e-4)
