"""Haplotypes as mosaics of each other, estimated by rounds of phasing and copying.

Alleles stay probabilities throughout. Rounded or sampled ones would be copied back and forth between relatives until
they looked certain.
"""

from dataclasses import dataclass

import numpy as np

from charf.cores import spread
from charf.kernels.donors import CERTAIN, GUESSED, KEY_MARKERS, Sorting, sort_donors
from charf.kernels.first_phase import guess_haplotypes
from charf.kernels.haplotypes import EVIDENCE, Haplotypes, Step, update_samples
from charf.kernels.lanes import LANES
from charf.kernels.phasing import SEGMENT_HETS, SEGMENT_MARKERS, Forward
from charf.methods.seam import Block

FEWEST_SAMPLES = 4
TASK_CALLS = 60_000
P = dict(
    lean=64, inb=0.15,
    sparse=0.4,
    batches=4,
    ev=0.2,
    local=0.7,
    mult=1.0,
    r0=0.001,
    over=1.0,
    up=3,
    skip=3,
    stop=99,
    phys=0.5,
    sseg=0.15,
    learn=256,
)


@dataclass(frozen=True)
class Effort:
    warm_rounds: int
    kept_rounds: int  # whose evidence is averaged
    slots: int  # donors at a time; an inbred gets twice as many
    sparse_slots: int
    sparse_rounds: int
    sparse_draws: int
    segment_length: float = 0.1


def sparse_samples(dosage: np.ndarray) -> np.ndarray:
    """The samples with far fewer calls than the well typed, as on a sparse chip. They copy but never donate."""
    called = np.count_nonzero(dosage >= 0, axis=0)
    well_typed = np.sort(called)[-min(len(called), max(FEWEST_SAMPLES, min(16, len(called) // 2)))]
    return np.asarray(called < P["sparse"] * well_typed)


def gather_evidence(block: Block, effort: Effort, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Evidence for every missing call in the order of `np.nonzero`, and which samples were treated as inbred."""
    model = _Model(block, rng)
    sparse = sparse_samples(block.dosage)
    model.state.donates.reshape(-1, 2)[sparse] = 0
    dense = np.flatnonzero(~sparse)
    for round_ in range(effort.warm_rounds + effort.kept_rounds):
        kept = round_ >= effort.warm_rounds
        batches = np.array_split(rng.permutation(dense), min(P["batches"], len(dense)))
        model.run_round(
            batches,
            effort.slots,
            effort.segment_length,
            1,
            kept / effort.kept_rounds,
            learn=P["skip"] <= round_ < P["stop"],
        )
    P["level"] = model.level
    if sparse.any():
        warm = effort.sparse_rounds // 3
        for round_ in range(effort.sparse_rounds):
            draws, weight = (1, 0) if round_ < warm else (effort.sparse_draws, 1 / (effort.sparse_rounds - warm))
            model.run_round([np.flatnonzero(sparse)], effort.sparse_slots, P["sseg"], draws, weight, learn=False)
    by_marker = np.argsort(
        np.nonzero(model.state.calls < 0)[1].astype(np.uint16 if len(block.dosage) < 2**16 else np.uint32),
        kind="stable",
    )
    return model.state.evidence[by_marker], model.state.copies == 1


class _Model:
    def __init__(self, block: Block, rng: np.random.Generator) -> None:
        self.rng = rng
        calls = np.ascontiguousarray(block.dosage.T)
        samples, self.markers = calls.shape
        missing = calls < 0
        frequency = (np.maximum(calls, 0).sum(axis=0) + 0.5) / (2 * np.count_nonzero(~missing, axis=0) + 1)
        expected_hets = np.einsum("ij,j->i", ~missing, (2 * frequency * (1 - frequency)).astype(np.float32))
        copies = np.where(np.count_nonzero(calls == 1, axis=1) <= P["inb"] * expected_hets, 1, 2)
        donates = (np.arange(2) < copies[:, None]).astype(np.uint8).ravel()
        self.present = np.flatnonzero(donates).astype(np.uint32)

        self.alleles = np.zeros((samples, 2, -(-self.markers // KEY_MARKERS) * KEY_MARKERS), np.uint8)
        guess = (2 * np.rint(frequency * (CERTAIN // 2)) + GUESSED).astype(np.uint8)
        known = np.array([0, CERTAIN // 2 + 1, CERTAIN, 0], np.uint8)[calls]
        self.alleles[:, :, : self.markers] = np.where(missing, guess, known)[:, None]
        flat = self.alleles.reshape(2 * samples, -1)
        guess = np.zeros((flat.shape[1], len(flat)), np.uint8)
        guess_haplotypes(block.dosage, rng.permutation(len(flat)).astype(np.uint32), guess)
        self.keys = np.packbits(guess, axis=0, bitorder="little")
        phase = guess[: self.markers].T.reshape(samples, 2, -1)
        lean = np.uint8(P["lean"]) * (copies == 2).astype(np.uint8)[:, None, None]
        np.copyto(self.alleles[:, :, : self.markers], 128 - lean + 2 * lean * phase, where=(calls == 1)[:, None])

        first_gap = np.concatenate([[0], np.count_nonzero(missing, axis=1).cumsum()])
        evidence = np.zeros((first_gap[-1], EVIDENCE), np.float32)
        self.state = Haplotypes(calls, copies, donates, flat.view(np.uint32), first_gap, evidence)

        gaps = np.diff(block.position, prepend=block.position[0]).clip(0).astype(float)
        gaps = np.minimum(gaps, 20 * gaps.mean()) + 1e-9
        self.spacing = 1 - P["phys"] + P["phys"] * gaps / gaps.mean()
        self.contig_starts = np.flatnonzero(np.diff(block.contig)) + 1
        self.level = P["r0"]
        self.shape = self.spacing

    def run_round(
        self, batches: list[np.ndarray], slots: int, segment_length: float, draws: int, weight: float, learn: bool
    ) -> None:
        switch = np.concatenate([[1], np.minimum(0.5, self.level * self.shape[1:]), [1]]).astype(np.float32)
        switch[self.contig_starts] = 0.5
        step = Step(
            switch, switch.cumsum(dtype=float), segment_length, draws, float(weight), int(self.rng.integers(2**61))
        )
        switches, counted = np.zeros(self.markers), 0
        for batch in batches:
            sorting = self._sort()
            size = max(1, TASK_CALLS // self.markers)
            starts = range(0, len(batch), size)
            learners = P["learn"] // len(batches) * learn
            updated = self.alleles[batch]

            def update(start: int) -> np.ndarray:
                part = slice(start, start + size)
                return self._update(sorting, step, batch[part], slots, updated[part], start < learners)

            for start, counts in zip(starts, spread(update, starts), strict=True):
                if len(counts):
                    switches += counts
                    counted += self.state.copies[batch[start : start + size]].sum()
            self.alleles[batch] = updated
            keys = np.packbits(updated > CERTAIN // 2 + 1, axis=2, bitorder="little")
            self.keys.reshape(len(self.keys), -1, 2)[:, batch] = keys.transpose(2, 0, 1)
        if learn and self.markers > 1:
            inside = np.ones(self.markers, bool)
            inside[0] = inside[self.contig_starts] = False
            if inside.any():
                rate = np.where(inside, switches, 0) / counted
                mean = rate[inside].mean()
                self.level = float(
                    np.clip(self.level * min(P["up"], (P["mult"] * mean / self.level) ** P["over"]), 1e-5, 0.1)
                )
                self.shape = P["local"] * rate / mean + (1 - P["local"]) * self.spacing

    def _sort(self) -> Sorting:
        every = int(np.clip(round(P["ev"] / self.level / KEY_MARKERS), 1, len(self.keys)))
        checkpoints = np.arange(self.rng.integers(every), len(self.keys), every)
        donates = self.state.donates
        order = np.empty((2, len(checkpoints), np.count_nonzero(donates) + 1), np.int32)
        sorting = Sorting(checkpoints, order, np.empty((2, len(checkpoints), len(donates)), np.int32))
        start = self.rng.permutation(self.present)
        spread(lambda direction: sort_donors(self.keys, start, donates, direction, sorting), range(2))
        return sorting

    def _update(
        self, sorting: Sorting, step: Step, samples: np.ndarray, slots: int, updated: np.ndarray, learn: bool
    ) -> np.ndarray:
        phased = bool((self.state.copies[samples] == 2).any())
        if self.state.copies.mean() < 1.5:
            slots *= 2
        slots = min(slots, -(-(sorting.order.shape[2] - 3) // LANES) * LANES)
        segments = 1
        if phased:
            most_hets = np.count_nonzero(self.state.calls[samples] == 1, axis=1).max()
            by_length = int(step.distance[-1] / (0.7 * step.segment_length))
            segments = min(self.markers, 3 + by_length + most_hets // SEGMENT_HETS + self.markers // SEGMENT_MARKERS)
        forward = Forward(*(np.empty(segments * slots**power, np.float32) for power in (2, 1, 0)))
        panel = np.empty((self.state.alleles.shape[1], slots), np.uint32)
        sides = np.empty((2, self.markers, slots), np.float32)
        switches = np.zeros(self.markers * learn, np.float32)
        update_samples(self.state, sorting, step, samples, panel, sides, forward, updated, switches)
        return switches
