"""The default method: haplotypes, forests and ridge regressions, weighed by how they do on the cohort's known calls."""

from dataclasses import dataclass, replace

import numpy as np

from charf.cores import spread
from charf.methods import MethodSettings, stacker
from charf.methods.members import hmm
from charf.methods.opinions import Opinions, Panel, prior_weights
from charf.methods.seam import MISSING, Block, Cohort, Layout, Span, survey

TASK_CALLS = 4096
P = dict(rate=0.04, examples=50_000)


@dataclass(frozen=True)
class Effort:
    haplotypes: hmm.Effort
    trees: int
    halo: int
    rehearsed_calls: int


FULL = Effort(hmm.Effort(7, 8, 32, 256, 6, 2), trees=12, halo=150, rehearsed_calls=1_200_000)
FAST = Effort(hmm.Effort(4, 3, 32, 128, 4, 2), trees=4, halo=100, rehearsed_calls=500_000)


@dataclass(frozen=True)
class Blend:
    parts: dict[Layout, tuple[Panel, stacker.Stacker]]
    halo: int
    seed: int

    def predict(self, block: Block, targets: np.ndarray) -> np.ndarray:
        if not targets.any():
            return np.empty((0, block.ploidy + 1), np.float32)
        panel, weights = self.parts[block.span.layout]
        opinions = Opinions(block, targets, panel, block.rng(self.seed))
        starts = range(0, len(opinions), TASK_CALLS)
        return np.concatenate(spread(lambda at: weights.predict(opinions.features(slice(at, at + TASK_CALLS))), starts))


def fit(cohort: Cohort, settings: MethodSettings, effort: Effort | None = None) -> Blend:
    effort = effort or FULL
    parts = {}
    for layout in Layout:
        if spans := [span for span in cohort.spans if span.layout is layout]:
            panel = _choose_panel(cohort, layout, effort)
            features, truth = rehearse(cohort, spans, panel, effort, settings.seed)
            parts[layout] = (
                panel,
                stacker.train(features, truth, prior_weights(panel), np.random.default_rng(settings.seed)),
            )
    return Blend(parts, effort.halo, settings.seed)


def fit_fast(cohort: Cohort, settings: MethodSettings) -> Blend:
    return fit(cohort, settings, FAST)


def _choose_panel(cohort: Cohort, layout: Layout, effort: Effort) -> Panel:
    phased = layout is not Layout.UNMAPPED and cohort.ploidy == 2 and cohort.sample_count >= hmm.FEWEST_SAMPLES
    ridges = (
        ((96, 0.3), (768, 0.7))
        if layout is Layout.CHROMOSOME
        else ((5000 if cohort.sample_count < 1200 else 1000, 0.7),)
    )
    return Panel(layout, effort.haplotypes if phased else None, effort.trees * (1 if phased else 4), ridges)


def rehearse(
    cohort: Cohort, spans: list[Span], panel: Panel, effort: Effort, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    variants = max(300, effort.rehearsed_calls // cohort.sample_count)
    pieces = survey(spans, variants, max(300, variants // 4) if panel.layout is Layout.CHROMOSOME else None)
    repeats = int(np.clip(variants // sum(map(len, pieces)), 1, 4))

    def run(task: tuple[Span, int]) -> tuple[np.ndarray, np.ndarray]:
        block = cohort.read(task[0], 50)
        rng = block.rng(seed, 1 + task[1])
        hidden = np.zeros(block.dosage.shape, bool)
        hidden[block.core] = (block.dosage[block.core] >= 0) & (rng.random(hidden[block.core].shape) < P["rate"])
        opinions = Opinions(replace(block, dosage=np.where(hidden, MISSING, block.dosage)), hidden, panel, rng)
        return opinions.features(slice(None)), block.dosage[hidden]

    features, truth = zip(*spread(run, [(piece, repeat) for piece in pieces for repeat in range(repeats)]), strict=True)
    return np.concatenate(features, axis=1), np.concatenate(truth)
