"""What each column of a typed table holds: numbers, labels, or identifiers that are not to be invented."""

import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

import pandas as pd

from charf.errors import CharfError
from charf.progress import log
from charf.tables import numerals
from charf.tables.delimited import Row
from charf.tables.schema import LARGEST_NUMBER, MAX_CATEGORIES

FEW_VALUES = 10  # whole numbers with no more values than this, which repeat, are scores or codes
_GAPS_AMONG_NUMBERS = {"-", "--", "\N{EN DASH}", "na", "n/a", "nan", "null", "none", "nd", "n.a.", "n.d.", "missing"}
_GAP_CODE = re.compile(r"-9+(\.9+)?")  # as PLINK and older field books write a gap
_UNRAISED = re.compile("[^²³¹⁰-₟]+")  # normalising these would turn 10² into 102
_IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?id|id[ _.-].*|#?[efgi]id|(sample|plot|animal|plant|line|entry)(id)?"
    r"|name|taxa|individual|accession)|.*[a-z]I[Dd]"
)


def _standardised(text: str) -> str:
    return _UNRAISED.sub(lambda part: unicodedata.normalize("NFKC", part[0]), text)


@dataclass
class Column:
    name: str
    rows: list[Row]
    typed: list[str]  # each cell's content
    texts: list[str | None]  # the same in a standard spelling, and None in a gap
    numbers: dict[str, Decimal] | None = None  # by text
    style: numerals.Style | None = None
    categorical: bool = True
    kept_because: str = ""  # why its gaps stay
    informs: bool = True  # whether other columns learn from it

    @classmethod
    def read(cls, name: str, rows: list[Row], typed: list[str], gap_words: set[str]) -> "Column":
        standard = {text: _standardised(text) for text in set(typed) - gap_words}
        return cls(name, rows, typed, [standard.get(text) for text in typed])

    def counts(self) -> Counter[str]:
        return Counter(text for text in self.texts if text is not None)

    def place(self, text: str) -> str:
        index = self.texts.index(text)
        return f"line {self.rows[index].line}, column {self.name!r}: {self.typed[index]!r}"

    def classify(self, mark: str, first: bool, wanted: str | None, labels_kept: set[str]) -> None:
        """`wanted` is what the user says it is: "categorical", "numeric", "keep" or None."""
        counts = self.counts()
        identifier = not wanted and (not self.name or bool(_IDENTIFIER.fullmatch(self.name)))
        if not counts:
            self._keep("empty")
        elif wanted == "keep":
            self._keep("as asked")
        elif wanted != "categorical" and not identifier and self._read_numbers(counts, mark, bool(wanted), labels_kept):
            self._classify_numbers(first, forced=bool(wanted))
        elif len(counts) > MAX_CATEGORIES:
            self._keep(f"more than {MAX_CATEGORIES} labels")
        elif not wanted and len(counts) > 0.8 * counts.total() and (identifier or counts.total() > (1 if first else 3)):
            self._keep("identifiers or free text")
        elif identifier:
            self.kept_because = "identifiers"
        else:
            self._warn_of_near_twins(counts)

    def _keep(self, reason: str) -> None:
        self.kept_because, self.informs = reason, False

    def _read_numbers(self, counts: Counter[str], mark: str, forced: bool, labels_kept: set[str]) -> bool:
        parsed = {text: numerals.parse(text, mark) for text in counts}
        numbers = {
            text: number for text, number in parsed.items() if number is not None and abs(number) < LARGEST_NUMBER
        }
        gaps = {text for text in counts if text.lower() in _GAPS_AMONG_NUMBERS} - labels_kept
        words = [text for text in counts if text not in numbers and text not in gaps]
        if not forced:
            padded = any(re.fullmatch("0[0-9]+", text) for text in numbers)
            repeated_words = words and len(counts) <= FEW_VALUES and all(counts[word] > 1 for word in words)
            if padded or repeated_words or sum(counts[text] for text in numbers) <= sum(counts[word] for word in words):
                return False
        if words or not numbers:
            raise CharfError(
                f"{self.place((words or list(gaps))[0])} is not a finite number, as the rest of the column is. Correct "
                f"it, delete the row if it holds units or notes, or give --missing TEXT or --categorical {self.name!r}."
            )
        self._refuse_gap_code(numbers, labels_kept)
        self.texts = [None if text in gaps else text for text in self.texts]
        self.numbers, self.style = numbers, numerals.Style.of(next(iter(numbers)), numbers.values(), mark)
        return True

    def _refuse_gap_code(self, numbers: dict[str, Decimal], labels_kept: set[str]) -> None:
        """A -9 or -999 that lies far below all other values would spoil every fill if it were taken for one."""
        text = min(numbers, key=numbers.__getitem__)
        lowest = numbers[text]
        others = [number for number in numbers.values() if number != lowest]
        apart = others and min(others) > lowest / 3
        if apart and text not in labels_kept and _GAP_CODE.fullmatch(f"{lowest.normalize():f}"):
            raise CharfError(
                f"{self.place(text)} looks like a code for a gap. Give --missing={text} if it is one, "
                f"or --not-missing={text} if it is a value."
            )

    def _classify_numbers(self, first: bool, forced: bool) -> None:
        assert self.numbers and self.style
        observed = [self.numbers[text] for text in self.texts if text is not None]
        whole = not forced and self.style.decimals == 0
        self.categorical = whole and len(set(observed)) <= min(FEW_VALUES, len(observed) // 3)
        steps = Counter(after - before for before, after in pairwise(observed))
        if whole and first and len(observed) > 3 and min(steps) > 0 and 2 * steps[Decimal(1)] > len(observed):
            self._keep("row numbers")

    def _warn_of_near_twins(self, counts: Counter[str]) -> None:
        """Case may tell genotypes apart, such as Aa and aa, so such labels are not merged."""
        usual: dict[str, str] = {}
        for text, _ in counts.most_common():
            if (twin := usual.setdefault(text.casefold().rstrip("."), text)) != text:
                log.warning(
                    f"{self.place(text)} differs from {twin!r} only in letter case or a final period, "
                    "and counts as another label."
                )
                return

    def series(self) -> pd.Series:
        if self.numbers:
            floats = {text: float(number) for text, number in self.numbers.items()}
            numbers = pd.Series([floats.get(text or "", math.nan) for text in self.texts])
            return numbers.astype("category") if self.categorical else numbers
        return pd.Series(self.texts, dtype=object)

    def spell(self, fills: list) -> list[str]:
        """Write numbers in the column's style, and labels as they are most often typed."""
        if self.style:
            return [self.style.write(number) for number in fills]
        pairs = Counter(zip(self.texts, self.typed, strict=True)).most_common()
        spelling = dict(pair for pair, _ in reversed(pairs))
        return [spelling[label] for label in fills]
