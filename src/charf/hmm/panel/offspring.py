"""A target with a parent in the panel, whose two haplotypes are then all that one of its own can copy."""

import numpy as np

from charf.cohort.pedigree import UNKNOWN
from charf.hmm.panel.rates import FEWEST_SWITCHES, HASTE
from charf.hmm.panel.target import ANCHORS_A_SWITCH, PRIOR_SWITCHES, Sampler
from charf.kernels.hmm.panel.offspring import follow_parents
from charf.probability import normalised

CROSSOVERS = 2.0  # switches for each crossover, since half of them enter the state that they left
PHASE_ERRORS = 0.1  # switches in a parent's phase, for each that the panel's samples have among each other
MISMATCH = 0.005
MATE_STATES = (64, 128, 192, 256)  # for the haplotype of a parent that the panel lacks, in each round
MATE_SWITCHES = 2.0  # of the learnt rate, since its states are chosen to match
LINE_SWITCHES = 2.0  # the switches of a line from a cross, for each of an offspring
CONTRADICTED = -15.0  # the log likelihood ratio to a stranger, below which a window does without the parents


class Offspring(Sampler):
    """Its posterior is exact. Until that is found, the first haplotype is one whose parent is known."""

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        (sire, _), is_line = self.evidence.descent
        places, sides = self.places, self._parents_states()
        has_both, likelihood = len(sides) == 2, self.target.likelihood[:, [[0, 1], [1, 2]]]  # of the two alleles
        if self.evidence.haploid:
            likelihood = self.target.likelihood[:, [[0, 0], [2, 2]]]
        copying, prior = self._copying(has_both), None
        emission = copying[0] @ likelihood @ copying[1].mT
        for count in [0] if has_both else MATE_STATES:
            if count:
                sides[1:] = [self._mate_states(count, prior, likelihood)]
            (first, second), switch = map(self._alleles_of, sides), self._switches(has_both)
            joint = np.empty((len(emission), first.shape[1], second.shape[1]), np.float32)
            by_states, switches = follow_parents(first, second, emission, switch, joint)
            prior = copying[0].mT @ by_states @ copying[1]
            prior /= prior.sum(axis=(1, 2), keepdims=True)
            if count and count != MATE_STATES[0]:  # the mate may be nearer to the panel than its samples are
                expected = float(switch[1:-1, 1].sum())
                self.switch_scale *= ((switches + PRIOR_SWITCHES) / (expected + PRIOR_SWITCHES)) ** HASTE
        assert prior is not None
        if self._gain(prior, likelihood) < CONTRADICTED:
            self.switch_scale = 1.0
            return super().sample()

        marginals = [normalised(joint[places.anchors].sum(axis=axis)) for axis in (2, 1)]
        if self.evidence.haploid:
            marginals[1], prior = marginals[0], prior.sum(axis=2)[:, None] * np.eye(2, dtype=np.float32)
        elif not is_line:
            self.autozygous[:] = 0
        order = slice(None, None, -1 if sire == UNKNOWN else 1)
        self.prior, self.inherited = prior.mT if sire == UNKNOWN else prior, np.array([True, has_both])[order]
        return self._at_anchors(marginals[order], sides[order])

    def results(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        if not self.inherited.any():
            return super().results()
        places = np.intersect1d(self.places.typed, self.open)
        none, on_second, on_first, both = self.prior[places].reshape(-1, 4).T
        lead, dosages = (on_first - on_second) / (on_first + on_second + 1e-20), [none, on_first + on_second, both]
        return self.target.marker[places], np.column_stack(dosages), lead, (1 - np.abs(lead)) / 2

    def _parents_states(self) -> list[np.ndarray]:
        """Rows x states, for one haplotype or both."""
        parents, is_line = self.evidence.descent
        known = [2 * parent + np.arange(2, dtype=np.int32) for parent in parents if parent != UNKNOWN]
        if is_line or self.evidence.haploid:
            known = [np.concatenate(known if is_line else known[-1:])] * 2
        return [np.tile(own, (len(self.states.keys), 1)) for own in known]

    def _switches(self, has_both: bool) -> np.ndarray:
        """As the kernel takes them."""
        along = self.places.distance, self.places.morgans
        lengths, morgans = np.diff(along, prepend=-np.inf, append=np.inf)
        inherited = CROSSOVERS * morgans + PHASE_ERRORS * lengths
        inherited *= LINE_SWITCHES if self.evidence.descent[1] else 1
        mates = inherited if has_both else MATE_SWITCHES * self.switch_scale * lengths
        return -np.expm1(-np.column_stack([inherited, mates]) - FEWEST_SWITCHES).astype(np.float32)

    def _copying(self, has_both: bool) -> np.ndarray:
        """Haplotypes x places x a state's allele x that of the target."""
        mismatch = np.full((2, *self.places.mismatch.shape, 1), MISMATCH, np.float32)
        if not has_both:
            mismatch[1, ..., 0] = self.places.mismatch
        return np.where(np.eye(2, dtype=bool), 1 - mismatch, mismatch)

    def _at_anchors(self, marginals: list[np.ndarray], sides: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The two haplotypes' states are listed one after the other."""
        changes = sum(np.abs(np.diff(each, axis=0, prepend=each[:1])).sum(axis=1) / 2 for each in marginals)
        self.anchors = self.places.kept(ANCHORS_A_SWITCH * np.cumsum(changes))
        rows, few = self.places.marker[self.places.anchors[self.anchors]] >> 3, sides[0].shape[1]
        posterior = np.zeros((len(rows), 2, few + sides[1].shape[1]), np.float32)
        posterior[:, 0, :few], posterior[:, 1, few:] = (each[self.anchors] for each in marginals)
        return posterior, np.hstack([side[rows] for side in sides])

    def _alleles_of(self, donors: np.ndarray) -> np.ndarray:
        """Places x states."""
        keys, marker = np.take_along_axis(self.states.keys, donors, axis=1), self.places.marker
        return keys[marker >> 3] >> (marker & 7).astype(np.uint8)[:, None] & 1

    def _mate_states(self, count: int, prior: np.ndarray | None, likelihood: np.ndarray) -> np.ndarray:
        """Those that suit the second haplotype, as far as the last round's `prior` tells it."""
        if prior is None:
            return self.states.near(None, count, UNKNOWN)[0]
        typed = self.places.typed
        if not self.matchable:
            own = normalised((prior.sum(axis=2, keepdims=True) * likelihood).sum(axis=1))[typed, 1:].repeat(2, axis=1)
            return self.states.likeliest(own, self.places.mismatch[typed], count, UNKNOWN)[0]
        minor = normalised((prior * likelihood).sum(axis=1))[typed, 1]
        drawn = np.random.default_rng(self.seed).random(len(typed))
        return self.states.near(np.column_stack([minor > 0.5, minor > drawn]), count, UNKNOWN)[0]

    def _gain(self, prior: np.ndarray, likelihood: np.ndarray) -> float:
        """How much better the markers predict each other through the parents than their frequencies do."""
        minor, typed = self.places.frequency.clip(MISMATCH), self.places.typed
        alleles = np.column_stack([1 - minor, minor])
        by_chance = np.einsum("ma,mab,mb->m", alleles, likelihood[typed], alleles)
        return float(np.log((prior * likelihood)[typed].sum(axis=(1, 2)) / by_chance).sum())
