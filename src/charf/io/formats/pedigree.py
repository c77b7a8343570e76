"""Read who descends from whom: a table of id, sire and dam, or PLINK's .fam or .ped."""

import itertools
import re
from array import array
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path

from charf.cohort.pedigree import UNKNOWN
from charf.errors import CharfError
from charf.io.formats.rows import Row, read_rows
from charf.tables.csv.sheet import SNIFFED_ROWS, sniff_separator
from charf.tables.csv.words import NO_VALUE

FORMS = "A pedigree has the columns id, sire and dam, in that order or named by a header"
_UNKNOWN = NO_VALUE | {"0.0", "0,0", "-1", "-9", "-99", "-999", "*", "unk", "unknown", "\\n"}
_LABEL = "(id|name|no|nr|num|number|code|tag|key)?"
# What a column holds, by the letters and digits of its name in lower case. The first match counts.
_ROLES = {
    "sire": rf"(id)?(sire|father|dad|pat(ernal)?|(male|pollen)(parent)?|p(ar(ent)?)?[1a]|vater|p[èe]re|padre){_LABEL}",
    "dam": rf"(id)?(dam|mother|mom|mat(ernal)?|(female|seed)(parent)?|p(ar(ent)?)?[2b]|mutter|m[èe]re|madre){_LABEL}",
    "family": rf"fid|fam(ily)?{_LABEL}",
    "id": r"(id)?(i?id|ind(iv(idual)?)?|animal|progeny|offspring|child|sample|geno(type)?|line|clone|name|tier|calf"
    rf"|accession|entry|variety|germplasm|tree|plant|subject|person|tag){_LABEL}",
}
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")


class PedigreeRows:
    """A pedigree by names, as a file has it."""

    def __init__(self, rows: Iterable[Row], place: str) -> None:
        """Each row has an id, a sire and a dam. Rows of one id must not conflict."""
        self.place = place
        self.number: dict[str, int] = {}
        self.parents, self.line = array("i"), array("i")  # two for each name; that of its row, or 0
        self.aliases: dict[str, str] = {}  # other names of those in families
        for line, cells in rows:
            if (child := self._numbered(cells[0])) == UNKNOWN:
                continue
            given = [self._numbered(cells[1]), self._numbered(cells[2])]
            if self.line[child]:
                given = self._agreed(child, given, line, cells[0])
            self.parents[2 * child], self.parents[2 * child + 1] = given
            self.line[child] = self.line[child] or line

    @classmethod
    def of_families(cls, rows: Iterable[Row], place: str, samples: Container[str] = ()) -> "PedigreeRows":
        """Each row starts with a family. That is part of the names if an id that is no sample's is used in several."""
        rows = list(rows)
        members = {(family, name) for _, (family, name, *_) in rows if not is_unknown(name)}
        uses = Counter(name for _, name in members if name not in samples)
        is_scoped = max(uses.values(), default=0) > 1

        def full_name(family: str, name: str) -> str:
            is_plain = not is_scoped or name in samples or (uses[name] == 1 and (family, name) in members)
            return name if is_plain or is_unknown(name) else f"{family}_{name}"

        table = cls(((line, [full_name(cells[0], name) for name in cells[1:]]) for line, cells in rows), place)
        table.aliases = {f"{family}_{name}": full_name(family, name) for family, name in members}
        return table

    def _numbered(self, name: str) -> int:
        if (number := self.number.get(name)) is None:
            if is_unknown(name):
                return UNKNOWN
            number = self.number[name] = len(self.line)
            self.parents.extend((UNKNOWN, UNKNOWN))
            self.line.append(0)
        return number

    def _agreed(self, child: int, given: list[int], line: int, name: str) -> list[int]:
        earlier = self.parents[2 * child : 2 * child + 2]
        for pair in (given, given[::-1]):
            if all(old == new or UNKNOWN in (old, new) for old, new in zip(earlier, pair, strict=True)):
                return list(map(max, earlier, pair))
        advice = "A spreadsheet has rounded the ids: save them as text" if _ROUNDED.fullmatch(name) else FORMS
        raise CharfError(
            f"{self.place}, line {line}: {name[:60]!r} has other parents than on line {self.line[child]}. {advice}."
        )


def is_unknown(name: str) -> bool:
    return name.lower() in _UNKNOWN or not name.strip("0")


def read_pedigree(path: Path, samples: Container[str]) -> PedigreeRows:
    """The samples' names help to tell the columns."""
    rows = read_rows(path, _sniff)
    head = list(itertools.islice(rows, SNIFFED_ROWS))
    first, columns = _layout([cells for _, cells in head], samples, path)
    headings = [cells for _, cells in head[:first]]
    chosen = (
        (line, [_cell(cells, column) for column in columns])
        for line, cells in itertools.chain(head[first:], rows)
        if cells not in headings and not _is_remark(cells)
    )
    return (
        PedigreeRows.of_families(chosen, str(path), samples) if len(columns) == 4 else PedigreeRows(chosen, str(path))
    )


def _sniff(lines: Iterator[str]) -> tuple[str, int]:
    """A founder's row may be only its name."""
    telling = (line for line in lines if re.search(r"[\t;,|]|\S +\S", line) and not line.startswith(("# ", "##")))
    return sniff_separator("".join(itertools.islice(telling, SNIFFED_ROWS))), 3


def _is_remark(cells: list[str]) -> bool:
    return cells[0] == "#" or cells[0].startswith(("# ", "##"))


def _cell(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def _layout(rows: list[list[str]], samples: Container[str], path: Path) -> tuple[int, Sequence[int | None]]:
    """The first row of values, and the columns of the family if there is one, the id, the sire and the dam."""
    for index, heading in enumerate(rows):
        if any(cell in samples for cell in heading) and not _is_remark(heading):
            break
        values = [cells for cells in rows[index + 1 :] if cells != heading and not _is_remark(cells)]
        if columns := _named_columns(heading[heading[0] == "#" :], values, samples):
            return index + 1, columns
    values = list({tuple(cells[:4]): cells for cells in rows if not _is_remark(cells)}.values())
    if not values:
        raise CharfError(f"{path} is empty. {FORMS}.")
    wide = [cells for cells in values if len(cells) >= 4]
    values = wide if 2 * len(wide) > len(values) else []
    firsts, seconds = ([cells[column] for cells in values] for column in (0, 1))
    starts_with_family = (
        ".fam" in path.suffixes
        or len(set(firsts)) < 0.75 * len(values)
        or 2 * sum(map(str.__eq__, firsts, seconds)) > len(values)
        or sum(name in samples for name in set(seconds)) > sum(name in samples for name in firsts)
        or any(f"{family}_{name}" in samples for family, name in zip(firsts, seconds, strict=True))
    )
    return 0, range(4 if values and starts_with_family and not any(map(is_unknown, seconds)) else 3)


def _named_columns(heading: list[str], values: list[list[str]], samples: Container[str]) -> list[int | None]:
    """None of them if the row is no header. A parent may well be called P1, or father."""
    widths = Counter(map(len, values))
    heading = [""] * bool(widths[len(heading) + 1] > len(values) / 2) + heading  # R leaves out the row names' name
    places: dict[str, list[int]] = {role: [] for role in [*_ROLES, ""]}
    for column, cell in enumerate(heading):
        word = re.sub(r"[\W_]|\(.*\)", "", cell.lower())
        role = next((role for role, form in _ROLES.items() if re.fullmatch(form, word)), "")
        places["" if any(_cell(cells, column) == cell for cells in values) else role].append(column)
    if sum(bool(places[role]) for role in ("id", "sire", "dam")) < 2 or not (ids := places["id"] or places[""]):
        return []
    parents = [next(iter(places[role]), None) for role in ("sire", "dam")]
    if None in parents and len(heading) == 3:  # the other has a name that is not known, or there is none
        for other in places[""] if places["id"] else ():
            if not re.search("(?i)sex|gender|birth|year|date|gen", heading[other]):
                parents[parents.index(None)] = other
    named = {_cell(cells, column) for cells in values for column in parents} - {""}
    if heading[ids[0]] in named:
        return []

    def known(column: int) -> int:
        return sum((name in samples) + (name in named) for name in {_cell(cells, column) for cells in values})

    return [*places["family"][:1], max(ids, key=known), *parents]
