"""One step of the haplotype model: phase some samples against the others, and estimate their alleles afresh."""

from typing import NamedTuple

import numpy as np

from charf.kernels.bits import scramble
from charf.kernels.copying import VIEWS, count_switches, run_both_ways, weigh_alleles, weigh_views
from charf.kernels.donors import CERTAIN, GUESSED, Sorting, gather_panel
from charf.kernels.jit import kernel
from charf.kernels.phasing import HALF, ONE, Forward, cut_segments, draw_phase, run_forward

EVIDENCE = 2 * VIEWS + 2
PHASE_DOUBT = np.float32(0.003)


class Haplotypes(NamedTuple):
    calls: np.ndarray  # int8, samples x markers
    copies: np.ndarray  # per sample: 2, or 1 for an inbred, which has only its first haplotype
    donates: np.ndarray  # uint8 per haplotype
    alleles: np.ndarray  # uint32, haplotypes x padded markers / 4
    first_gap: np.ndarray  # per sample, the row of `evidence` of its first missing call
    evidence: np.ndarray  # float32, missing calls x EVIDENCE: per view, sums of both alleles and of their products


class Step(NamedTuple):
    switch: np.ndarray  # float32, markers + 1: the chance of a switch just before each marker
    distance: np.ndarray  # its running sum
    segment_length: float
    draws: int  # phases drawn from one forward pass
    weight: float  # of this step's evidence
    seed: int


@kernel
def update_samples(
    state: Haplotypes,
    sorting: Sorting,
    step: Step,
    samples: np.ndarray,
    panel: np.ndarray,
    sides: np.ndarray,
    forward: Forward,
    updated: np.ndarray,
    switches: np.ndarray,
) -> None:
    """Write the samples' new alleles to `updated`, uint8, and count their switches unless `switches` is empty."""
    markers = state.calls.shape[1]
    bounds, segment_switch = np.full(markers + 1, 0), np.empty(markers + 1, np.float32)
    gaps, uncertain = np.full(markers, 0), np.full(markers, 0)
    own, votes = np.empty((2, markers), np.float32), np.empty((2, markers), np.float32)
    views = np.empty((2, markers, VIEWS), np.float32)
    for index, sample in enumerate(samples):
        calls, copies = state.calls[sample], state.copies[sample]
        seed = np.int64(scramble(step.seed + sample) >> np.uint64(2))
        gap_count, uncertain_count = _list_uncertain(calls, gaps, uncertain, own)
        gather_panel(state.alleles, state.donates, sorting, sample, copies, seed, panel)
        segments = 0
        if copies == 2:
            segments = cut_segments(calls, step.distance, step.segment_length, seed, bounds, segment_switch)
            run_forward(calls, panel, bounds[: segments + 1], segment_switch, forward)
        for draw in range(step.draws if copies == 2 else 1):
            if copies == 2:
                draw_phase(
                    calls, panel, bounds[: segments + 1], segment_switch, forward, seed + (draw + 1 << 32), own[0]
                )
                for marker in uncertain[:uncertain_count]:
                    own[1, marker] = ONE - own[0, marker]
            for copy in range(copies):
                run_both_ways(own[copy], panel, step.switch, sides)
                weigh_alleles(panel, sides, uncertain[:uncertain_count], votes[copy])
                if step.weight:
                    weigh_views(panel, sides, gaps[:gap_count], views[copy])
                if len(switches) and draw == 0:
                    count_switches(own[copy], panel, step.switch, sides, switches)
            if step.weight:
                evidence = state.evidence[state.first_gap[sample] :]
                _add_evidence(
                    gaps[:gap_count],
                    votes,
                    views,
                    copies - 1,
                    step.weight / (step.draws if copies == 2 else 1),
                    evidence,
                )
        _store_alleles(calls, uncertain[:uncertain_count], votes, copies - 1, updated[index])


@kernel
def _list_uncertain(calls: np.ndarray, gaps: np.ndarray, uncertain: np.ndarray, own: np.ndarray) -> tuple[int, int]:
    """List the missing calls, and those missing or heterozygous, where `own` starts as 0.5."""
    gap_count = uncertain_count = 0
    for marker, call in enumerate(calls):
        gaps[gap_count] = uncertain[uncertain_count] = marker
        gap_count += call < 0
        uncertain_count += call & 1
        own[0, marker] = own[1, marker] = HALF * np.float32(abs(call))
    return gap_count, uncertain_count


@kernel
def _add_evidence(
    gaps: np.ndarray, votes: np.ndarray, views: np.ndarray, other: int, weight: float, evidence: np.ndarray
) -> None:
    for index, marker in enumerate(gaps):
        for view in range(VIEWS + 1):
            first = votes[0, marker] if view == 0 else views[0, index, view - 1]
            second = votes[other, marker] if view == 0 else views[other, index, view - 1]
            evidence[index, 2 * view] += weight * (first + second)
            evidence[index, 2 * view + 1] += weight * first * second


@kernel
def _store_alleles(calls: np.ndarray, uncertain: np.ndarray, votes: np.ndarray, other: int, out: np.ndarray) -> None:
    """A heterozygous call's two alleles must differ, so each one's donors also speak for the other."""
    steps = np.float32(CERTAIN // 2)
    for marker in uncertain:
        first, second, flag = votes[0, marker], votes[other, marker], GUESSED
        if calls[marker] == 1:
            this_way = (first + PHASE_DOUBT) * (ONE + PHASE_DOUBT - second)
            first = this_way / (this_way + (second + PHASE_DOUBT) * (ONE + PHASE_DOUBT - first))
            second, flag = ONE - first, 0
        out[0, marker] = 2 * np.int32(first * steps + HALF) + flag
        out[1, marker] = 2 * np.int32(second * steps + HALF) + flag
