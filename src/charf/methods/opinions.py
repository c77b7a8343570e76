"""Ask the blend's members about the missing calls of a block, and turn their answers into the stacker's features."""

from dataclasses import dataclass

import numpy as np

from charf.methods.linkage import centred, strongest_partners
from charf.methods.members import forest, hmm, ridge
from charf.methods.mode import genotype_frequencies
from charf.methods.seam import Block, Layout
from charf.methods.stacker import softmax

FLOOR = np.float32(1e-4)
LOG_SCALE = 4  # brings log chances to the size of the other features
P = dict(fill=1, pl=0.1, pw=0.5, wl=96, ww=1024, rfill=1, rounds=2, drop=())


@dataclass(frozen=True)
class Panel:
    """The members that suit a layout, and how hard each works."""

    layout: Layout
    haplotypes: hmm.Effort | None
    trees: int
    ridges: tuple[tuple[int, float], ...]  # window and penalty


class Opinions:
    def __init__(self, block: Block, targets: np.ndarray, panel: Panel, rng: np.random.Generator) -> None:
        dosage, self.ploidy = block.dosage, block.ploidy
        known = dosage >= 0
        self.marker, self.sample = (index.astype(np.int32) for index in np.nonzero(targets))
        self.frequencies = genotype_frequencies(dosage, self.ploidy)
        self.marker_called, self.sample_called = (
            known.mean(axis=1, dtype=np.float32),
            known.mean(axis=0, dtype=np.float32),
        )
        het = known & (dosage > 0) & (dosage < self.ploidy)
        self.het_counts = np.zeros((len(dosage) + 1, dosage.shape[1]), np.int16)
        np.cumsum(het, axis=0, out=self.het_counts[1:])

        values, means = centred(dosage)
        values += means[:, None]
        self.evidence = filled = None
        if panel.haplotypes:
            evidence, self.inbred = hmm.gather_evidence(block, panel.haplotypes, rng)
            self.evidence = evidence[targets[~known]]
            if P["rfill"]:
                values[~known] = evidence[:, 0]
            if P["fill"]:
                filled = dosage.copy()
                filled[~known] = (
                    np.rint(evidence[:, 0])
                    if P["fill"] == 2
                    else np.clip(evidence[:, 0] + rng.random(len(evidence), np.float32), 0, 2)
                )
        self.forest = None
        if panel.trees:
            flank, count, band = {
                Layout.CHROMOSOME: (32 if self.ploidy == 2 else 12, 12, 300),
                Layout.SCAFFOLDS: (4, 36, None),
                Layout.UNMAPPED: (0, 36, None),
            }[panel.layout]
            partners = strongest_partners(dosage, count, band=band, near=flank)
            self.forest = forest.predict(
                dosage,
                self.ploidy,
                targets,
                partners,
                features=filled,
                trees=panel.trees,
                flank=flank,
                seed=int(rng.integers(2**62)),
            )
        if not panel.haplotypes and panel.ridges:
            for _ in range(P["rounds"]):
                values[~known] = ridge.predict(values, known, ~known, *panel.ridges[0])[:, 0].clip(0, self.ploidy)
        self.ridges = [ridge.predict(values, known, targets, *shape) for shape in panel.ridges]

    def __len__(self) -> int:
        return len(self.marker)

    def features(self, calls: slice) -> np.ndarray:
        marker, sample = self.marker[calls], self.sample[calls]
        copies = np.arange(self.ploidy + 1, dtype=np.float32)[:, None]
        chances = [self.frequencies[marker].T]
        context = [np.float32(1), self.marker_called[marker], self.sample_called[sample]]
        if self.forest is not None:
            chances.append(self.forest[calls].T)
        if self.evidence is not None:
            evidence, inbred = self.evidence[calls].T, self.inbred[sample]
            for dosage, both in evidence[:8].reshape(4, 2, -1):
                het = (dosage - 2 * both) * np.where(inbred, np.float32(0.05), np.float32(1))
                chances.append(np.stack([1 - (dosage + het) / 2, het, (dosage - het) / 2]))
            context += [evidence[8] / 2, evidence[9], inbred]
        for expected, variance in (answer[calls].T for answer in self.ridges):
            distance = np.abs(copies - expected)
            chances.append(softmax(-distance * distance / (2 * variance + np.float32(0.05))))
            context += [distance, np.sqrt(variance)]
        het = ((copies > 0) & (copies < self.ploidy)).astype(np.float32)
        context.append(het)
        for reach in (4, 16, 64):
            first, last = np.maximum(marker - reach, 0), np.minimum(marker + reach + 1, len(self.het_counts) - 1)
            context.append(
                np.sqrt((self.het_counts[last, sample] - self.het_counts[first, sample]) / np.float32(2 * reach))
                * (2 * het - 1)
            )
        columns = [np.log(np.maximum(chance, 0) + FLOOR) / LOG_SCALE + 1 for chance in chances] + chances + context
        features = np.empty((len(columns), self.ploidy + 1, len(marker)), np.float32)
        for row, column in zip(features, columns, strict=True):
            row[:] = column
        return np.ascontiguousarray(features.transpose(1, 2, 0))


def prior_weights(panel: Panel) -> np.ndarray:
    weights = (
        [0.1]
        + [0.2 if panel.haplotypes else 0.7] * bool(panel.trees)
        + [0.2] * 4 * bool(panel.haplotypes)
        + [0.05 if panel.haplotypes else 0.15] * len(panel.ridges)
    )
    return LOG_SCALE * np.array(weights) / sum(weights)
