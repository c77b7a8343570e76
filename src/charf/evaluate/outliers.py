"""Markers that fit their neighbours badly, and samples that fit the cohort badly."""

import math
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from charf.engine.run import Run
from charf.engine.schedule import each_block
from charf.evaluate.neighbours import FLANK, Candidates, Markers, search_samples
from charf.evaluate.shares import Imputed
from charf.evaluate.text import site_columns
from charf.io.store import Store
from charf.methods.seam import Layout, Span

CANDIDATES = 600  # markers for which the genome is searched
CANDIDATES_PER_PIECE = 16
POOR_FIT = 0.5  # the share of its variance that a candidate's neighbours leave unexplained
FEWEST_COPIES = 8  # of the minor allele; a rarer one finds a match somewhere by chance
ELSEWHERE_WEIGHT = 0.8  # a better place says more than a poor fit does
LISTED_MARKER_MISFIT = 0.17
MISPLACED_GAIN = 0.4  # of its variance, that another place explains beyond its own

LISTED_SAMPLE_MISFIT = 1.5  # times the median sample's
LISTED_SAMPLE_DEVIATIONS = 4


def _below_neighbours(left: np.ndarray, common: np.ndarray) -> np.ndarray:
    """How much more of each marker is unexplained than of the markers around it."""
    judged = np.flatnonzero(common & ~np.isnan(left))
    excess = np.full(len(left), np.nan)
    if len(judged):
        from scipy.ndimage import median_filter

        excess[judged] = np.maximum(0, left[judged] - median_filter(left[judged], 2 * FLANK + 1))
    return excess


def _common(store: Store, sites: dict[str, np.ndarray]) -> np.ndarray:
    copies = max(store.ploidy_counts, default=2) * store.sample_count * (1 - sites["missing_rate"])
    return sites["minor_frequency"] * copies >= FEWEST_COPIES


def choose_candidates(
    store: Store, piece: Span, markers: Markers, core: slice, sites: dict[str, np.ndarray]
) -> Candidates:
    """A piece's share of the markers that fit worst."""
    left = np.nan_to_num(sites["unexplained"]) * _common(store, sites)
    quota = CANDIDATES_PER_PIECE + math.ceil(CANDIDATES * len(piece) / store.variant_count)
    rows = np.argsort(-left, kind="stable")[: min(quota, np.count_nonzero(left >= POOR_FIT))]
    cells = np.ix_(core.start + rows, search_samples(store.sample_count))
    observed = markers.observed[cells]
    return Candidates(
        piece.start + rows, store.variant_contig[piece.start + rows], markers.values[cells] * observed, observed
    )


def misplaced_markers(
    run: Run, pieces: Sequence[Span], sites: dict[str, np.ndarray], found: Sequence[Candidates]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Every marker's misfit, from 0 to 1, and a table of the worst."""
    left = sites["unexplained"]
    excess = _below_neighbours(left, _common(run.store, sites))
    columns = [np.concatenate(column) for column in zip(*map(astuple, found), strict=True)]
    worst = np.argsort(-(left + excess)[columns[0]], kind="stable")[:CANDIDATES]
    candidates = Candidates(*(column[worst] for column in columns))

    place, left_there = np.zeros(len(left), int), np.full(len(left), np.nan)
    if len(worst):
        place[candidates.variant], left_there[candidates.variant] = _search(run, pieces, candidates)
    gain = np.fmax(0, left - left_there)
    misfit = ELSEWHERE_WEIGHT * gain + (1 - ELSEWHERE_WEIGHT) * excess
    listed = np.argsort(-misfit, kind="stable")[: np.count_nonzero(misfit >= LISTED_MARKER_MISFIT)]
    better, misplaced = site_columns(run.store, place[listed]), gain[listed] >= MISPLACED_GAIN
    return misfit, {name: sites[name][listed] for name in ("contig", "position", "id", "unexplained")} | {
        "misfit": misfit[listed],
        "better_contig": np.where(misplaced, better["contig"], ""),
        "better_position": np.where(misplaced, better["position"].astype(object), np.nan),
        "unexplained_there": np.where(misplaced, left_there[listed], np.nan),
    }


def _search(run: Run, pieces: Sequence[Span], candidates: Candidates) -> tuple[np.ndarray, np.ndarray]:
    """The variant around which each candidate fits best, and what is left unexplained there."""
    samples = search_samples(run.store.sample_count)

    def fit_in(piece: Span) -> tuple[np.ndarray, np.ndarray]:
        start, stop = piece.with_halo(FLANK)
        imputed = Imputed.read(run, start, stop)
        markers = Markers.of(imputed.shares().take(samples, axis=1), imputed.tile.known.take(samples, axis=1))
        return candidates.fit_in(markers.values, start, run.store.variant_contig[start:stop])

    mapped = [piece for piece in pieces if piece.layout is not Layout.UNMAPPED]
    fits = each_block(fit_in, mapped, run.store.sample_count, "Placing poorly fitting markers")
    places, left = (np.array(column) for column in zip(*fits, strict=True))
    best = left.argmin(axis=0), np.arange(len(candidates.variant))
    return places[best], left[best]


def misfit_samples(misfit: np.ndarray) -> np.ndarray:
    """The samples far beyond the cohort's own spread of misfit, worst first."""
    judged = np.flatnonzero(misfit > 0)
    if not len(judged):
        return judged
    excess = np.log(misfit[judged] / np.median(misfit[judged]))
    deviation = 1.4826 * np.median(np.abs(excess))  # of a normal distribution with this median deviation
    far = judged[excess > max(LISTED_SAMPLE_DEVIATIONS * deviation, math.log(LISTED_SAMPLE_MISFIT))]
    return far[np.argsort(-misfit[far], kind="stable")]
