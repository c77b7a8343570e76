"""The ways in which known calls are hidden. Each pattern marks calls of a tile, and only known ones count."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from charf.evaluate.hiding import Pattern, Tile, heterozygous
from charf.evaluate.own_pattern import own_pattern
from charf.evaluate.settings import Scenario
from charf.missingness import MECHANISMS, Mechanism

if TYPE_CHECKING:
    from charf.io.store import Store

CHIP_SPACING = 10
HETEROZYGOTE_ODDS = 4  # how much more often a heterozygote drops out


def make_pattern(store: Store, scenario: Scenario, rng: np.random.Generator) -> Pattern:
    name, rate = scenario
    if name == "own":
        return own_pattern(store, rate, rng)
    if name == "chip":
        count = max(1, min(round(store.sample_count * rate / (1 - 1 / CHIP_SPACING)), store.sample_count - 1))
        return partial(_sparse_chip, rng.permutation(store.sample_count) < count)
    if name == "het-dropout":
        return partial(_heterozygote_dropout, rate)
    return partial(_by_dosage, MECHANISMS[name], rate)


def _by_dosage(mechanism: Mechanism, rate: float, tile: Tile, rng: np.random.Generator) -> np.ndarray:
    return mechanism(tile.alternate_share().T, rate, rng).T


def _sparse_chip(sparse: np.ndarray, tile: Tile, rng: np.random.Generator) -> np.ndarray:
    return np.outer((tile.start + np.arange(len(tile.known))) % CHIP_SPACING != 0, sparse)


def _heterozygote_dropout(rate: float, tile: Tile, rng: np.random.Generator) -> np.ndarray:
    exposed = heterozygous(tile)
    share = exposed.sum() / max(1, tile.known.sum())
    chance = min(1, HETEROZYGOTE_ODDS * rate / (1 + (HETEROZYGOTE_ODDS - 1) * share))
    other_chance = (rate - share * chance) / (1 - share) if share < 1 else 0
    return rng.random(exposed.shape) < np.where(exposed, chance, other_chance)
