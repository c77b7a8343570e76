"""The sampler of sparse samples against the exact posterior over pairs of states."""

import numpy as np

from charf.kernels.hmm.sparse import Copied, Typed, sweep

STATES, MARKERS, MISMATCH, SWITCH = 16, 64, 0.02, 0.1


def exact(donors, typed, dosage):
    """Per call, the posterior of each pair of states."""
    step = (1 - SWITCH) * np.eye(STATES) + SWITCH / STATES
    sides = [np.stack([1 - allele, allele]) for allele in donors[typed] * (1 - 2 * MISMATCH) + MISMATCH]
    emitted = [
        sum(np.outer(side[one], side[call - one]) for one in (0, 1) if call - one in (0, 1))
        for side, call in zip(sides, dosage, strict=True)
    ]
    forward, backward = [emitted[0]], [np.ones((STATES, STATES))]
    for call in range(1, len(typed)):
        forward.append(step @ forward[-1] @ step * emitted[call])
        backward.insert(0, step @ (backward[0] * emitted[-call]) @ step)
    joint = np.multiply(forward, backward)
    return joint / joint.sum(axis=(1, 2), keepdims=True)


def test_many_sweeps_reach_the_diploid_posterior():
    rng = np.random.default_rng(0)
    donors, markers = rng.integers(2, size=(MARKERS, STATES)), np.arange(3, MARKERS, 6)
    dosage = (donors[markers, 0] + donors[markers, np.where(markers < 30, 1, 2)]).astype(np.int8)
    words = np.ascontiguousarray(np.packbits(donors, axis=0, bitorder="little").T).view(np.uint32).T.copy()
    switch, mismatch = np.float32([1, *[SWITCH] * 10, 1]), np.full(11, MISMATCH, np.float32)
    toward_the_next = np.float32([np.ones(MARKERS), np.zeros(MARKERS)])
    typed = Typed(np.r_[-1, markers, MARKERS], dosage, switch, mismatch, dosage / np.float32(2), toward_the_next)
    copied = Copied(np.zeros((4, MARKERS), np.float32), np.zeros(STATES, np.float32))
    for seed in range(3000):
        sweep(typed, words, seed << 24, np.empty((11, 2, STATES), np.float32), copied, True)
    pairs = exact(donors, markers, dosage)[np.searchsorted(markers, np.arange(MARKERS))]
    total, both = 2 * np.einsum("mjk,mj->m", pairs, donors), np.einsum("mjk,mj,mk->m", pairs, donors, donors)
    assert np.abs(copied.means[2:] / 3000 - [total, both]).mean() < 0.025  # unlikely states are not copied from
