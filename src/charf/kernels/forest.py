"""A random forest on bits, for one label or many.

Features and labels are planes: one bit per sample, 64 samples to a word. A node is a list of words with a mask
for each, so a split's counts are AND and popcount, for sixteen features at once. Trees are never stored: each grows
only along the branches that the queried samples take, and leaves its votes there.
"""

from typing import NamedTuple

import numpy as np

from charf.kernels.bits import popcount, scramble
from charf.kernels.jit import kernel
from charf.kernels.lanes import LANES, count_masked, filled, rank_largest, read

ONE = np.uint64(1)
STACK = 48  # nodes that may wait their turn
SPARSE = 6  # a node with fewer samples than this per word is packed into fewer words
TREE_SAMPLES = 4096  # about the most that one tree learns from


class Growth(NamedTuple):
    trees: int
    draws: int  # a node tries this many times LANES features
    bagged: bool  # each tree sees 5/8 of the samples, about as many as a bootstrap does
    smallest_split: int  # nodes with fewer samples are leaves
    shrinkage: float  # a node's estimate leans on its parent's with the weight of this many samples


@kernel
def grow_forest(
    planes: np.ndarray,
    features: np.ndarray,
    preference: np.ndarray,
    labels: np.ndarray,
    training: np.ndarray,
    queries: np.ndarray,
    growth: Growth,
    seed: np.uint64,
) -> np.ndarray:
    """Return queries x labels: the chance that each label's bit is set in each queried sample.

    `features` and `labels` index `planes`, `training` is a plane, and `queries` lists samples. A split maximises
    the fall in Gini impurity, summed over the labels, times its feature's `preference`.
    """
    words, label_count, feature_count = len(training), len(labels), len(features)
    width = feature_count + LANES + label_count
    table = np.empty((words + words // 8 + 8) * width, np.uint64)  # room for packed nodes after the planes' words
    weights = np.zeros(feature_count + LANES, np.float32)
    _lay_table(planes, features, preference, labels, seed, table, weights)
    votes = np.zeros((len(queries), label_count), np.float32)
    order = np.empty(len(queries), np.int64)
    for query in range(len(queries)):
        order[query] = query
    lines = np.empty((STACK, words), np.int64)  # where each of a node's words starts in the table
    masks = np.empty((STACK + label_count, words), np.uint64)  # a node's samples; after STACK, those with each label
    nodes = np.empty((STACK, 4), np.int64)  # words, the range of `order` that it holds, where the table is free
    estimates = np.empty((STACK, label_count), np.float32)
    positives = np.empty(label_count, np.float32)
    samples = 0
    for word in range(words):
        samples += np.int64(popcount(training[word]))
    every = (samples + TREE_SAMPLES - 1) // TREE_SAMPLES
    vote = np.float32(1 / growth.trees)

    for tree in range(growth.trees):
        count = 0
        for word in range(words):
            seed = scramble(seed)
            mask = training[word]
            if growth.bagged and samples > 8:
                mask &= seed | (scramble(seed + ONE) & scramble(seed - ONE))
            lines[0, count], masks[0, count] = word * width, mask
            count += mask != 0 and (word + tree) % every == 0
        nodes[0, 0], nodes[0, 1], nodes[0, 2], nodes[0, 3] = count, 0, len(queries), words * width
        for label in range(label_count):
            estimates[0, label] = 0.5
        top = 0
        while top >= 0:
            count, first, last, free = nodes[top, 0], nodes[top, 1], nodes[top, 2], nodes[top, 3]
            size = 0
            for index in range(count):
                size += np.int64(popcount(masks[top, index]))

            # Shrink each label's share toward the parent's, and list the labels that still vary.
            varied = 0
            step = np.float32(1) / np.float32(size + growth.shrinkage)
            for label in range(label_count):
                ones = 0
                for index in range(count):
                    mask = masks[top, index] & table[np.uint64(lines[top, index] + width - label_count + label)]
                    masks[STACK + varied, index] = mask
                    ones += np.int64(popcount(mask))
                estimates[top, label] += (np.float32(ones) - np.float32(size) * estimates[top, label]) * step
                positives[varied] = ones
                varied += 0 < ones < size

            best, column = LANES - 1, -1
            if varied and size >= growth.smallest_split and top + 1 < STACK:
                draw = 0
                while draw < growth.draws or (column < 0 and draw * LANES < feature_count):
                    seed = scramble(seed)
                    start = np.int64(((seed >> np.uint64(32)) * np.uint64(feature_count)) >> np.uint64(32))
                    inside = count_masked(table, start, lines, top * words, masks, top * words, count)
                    gain = filled(0)
                    for label in range(varied):
                        both = count_masked(table, start, lines, top * words, masks, (STACK + label) * words, count)
                        excess = both * filled(size) - inside * filled(positives[label])
                        gain = gain + excess * excess
                    # A split that sends every sample one way has no excess, so it is never chosen.
                    rank = rank_largest(gain * read(weights, start) / (inside * (filled(size) - inside) + filled(1e-3)))
                    if rank > best:
                        best, column = rank, start + (rank & (LANES - 1))
                    draw += 1
            if column < 0:
                for index in range(first, last):
                    for label in range(label_count):
                        votes[order[index], label] += estimates[top, label] * vote
                top -= 1
                continue

            if count > 2 and size < SPARSE * count:
                count = _pack_node(table, width, lines, masks, top, count, free)
                free += count * width
            middle = first
            for index in range(first, last):
                query = order[index]
                sample = queries[query]
                order[index], order[middle] = order[middle], query
                middle += np.int64((table[(sample >> 6) * width + column] >> np.uint64(sample & 63)) & ONE)

            # The children replace their parent on the stack. One that no query reaches is dropped.
            flip = np.uint64(0) if middle > first else ~np.uint64(0)
            kept = other = 0
            for index in range(count):
                line, mask = lines[top, index], masks[top, index]
                chosen = mask & (table[np.uint64(line + column)] ^ flip)
                lines[top, kept], masks[top, kept] = line, chosen
                lines[top + 1, other], masks[top + 1, other] = line, mask ^ chosen
                kept += chosen != 0
                other += chosen != mask
            nodes[top, 0], nodes[top, 3] = kept, free
            if first < middle < last:
                nodes[top, 2] = middle
                top += 1
                nodes[top, 0], nodes[top, 1], nodes[top, 2], nodes[top, 3] = other, middle, last, free
                for label in range(label_count):
                    estimates[top, label] = estimates[top - 1, label]
    return votes


@kernel
def _lay_table(
    planes: np.ndarray,
    features: np.ndarray,
    preference: np.ndarray,
    labels: np.ndarray,
    seed: np.uint64,
    table: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Give each word a line: the features, shuffled so that any run of them is a fair draw, a wrap, the labels."""
    feature_count = len(features)
    span = feature_count + LANES
    width = span + len(labels)
    shuffled = np.empty(span, np.int64)
    for column in range(feature_count):
        swap = np.int64(
            ((scramble(seed + np.uint64(column)) >> np.uint64(32)) * np.uint64(column + 1)) >> np.uint64(32)
        )
        shuffled[column] = shuffled[swap]
        shuffled[swap] = column
    sources = np.zeros(width, np.int64)
    for column in range(span if feature_count else 0):
        feature = shuffled[column % feature_count]
        sources[column], weights[column] = features[feature], preference[feature]
    for label in range(len(labels)):
        sources[width - len(labels) + label] = labels[label]
    for word in range(planes.shape[1]):
        for column in range(width):
            table[np.uint64(word * width + column)] = planes[np.uint64(sources[column]), word]


@kernel
def _pack_node(
    table: np.ndarray, width: int, lines: np.ndarray, masks: np.ndarray, node: int, count: int, free: int
) -> int:
    """Copy a node's samples into as few new lines as hold them, so that its cost follows its size. Return how many."""
    size = 0
    for index in range(count):
        line, mask = lines[node, index], masks[node, index]
        while mask:
            bit = popcount(~mask & (mask - ONE))
            mask &= mask - ONE
            target, place = free + (size >> 6) * width, np.uint64(size & 63)
            keep = (ONE << place) - ONE
            for column in range(width):
                moved = ((table[np.uint64(line + column)] >> bit) & ONE) << place
                table[np.uint64(target + column)] = (table[np.uint64(target + column)] & keep) | moved
            size += 1
    count = (size + 63) >> 6
    for index in range(count):
        lines[node, index] = free + index * width
        masks[node, index] = ~np.uint64(0) >> np.uint64(max(0, 64 * (index + 1) - size))
    return count
