"""Read a genetic map: PLINK's .map or .bim, or a table whose header names the columns, as SHAPEIT's and HapMap's do."""

import itertools
import math
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from charf.errors import CharfError
from charf.io.formats.rows import read_rows
from charf.io.formats.source import vcf_position
from charf.tables.csv.sheet import SNIFFED_ROWS, sniff_separator

FORMS = "PLINK's .map has chromosome, ID, cM and position; other tables need a header such as `pos chr cM`"
# What a column holds, by its name in lower case. The first match counts.
_NAMES = {
    "rate": r".*rate.*|.*cm.?(/|per).?mb.*|cm.mb",
    "centimorgans": r"(.*[^a-z])?(cm|morgans?)([^a-z].*)?|.*centimorgan.*|g(en(etic)?)?.?(pos|map|dist).*|map.*",
    "contig": r"chr.*|contig|scaffold|lg|linkage.?group",
    "position": r"(p|phys(ical)?|bp)?.?pos.*|[km]?bp?|base.?pairs?.*|coordinate",
    "id": r"id|rs.*|snp.*|marker.*|name|variant.*",
}
_UNKNOWN = {"", ".", "na", "nan", "n/a", "#n/a", "-"}
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


class MapPoints(NamedTuple):
    """Of one contig, in the file's order."""

    position: np.ndarray
    centimorgans: np.ndarray
    id_hash: np.ndarray  # 0 for a point without a name


def read_map(path: Path) -> dict[str, MapPoints]:
    """By contig, which is "" in a map without that column."""
    points: dict[str, tuple[array[float], array[float], array[int]]] = defaultdict(
        lambda: (array("d"), array("d"), array("q"))
    )
    rows = read_rows(path, _sniff)
    head = list(itertools.islice(rows, SNIFFED_ROWS))
    first, names = _layout([cells for _, cells in head], path)
    place = {role: index for index, (role, _) in reversed(list(enumerate(names)))}
    at_position, at_map = place["position"], place["centimorgans"]
    at_contig, at_id = place.get("contig"), place.get("id")
    unit = re.search("[km]b", names[at_position][1])
    bases = {"kb": 1e3, "mb": 1e6}[unit[0]] if unit else 1
    headings = [cells for _, cells in head[:first]]
    for line, cells in itertools.chain(head[first:], rows):
        if cells in headings or cells[0].startswith("#"):  # as where a file for each chromosome was joined
            continue
        cells += [""] * (len(names) - len(cells))
        try:
            position = _number(cells[at_position]) * bases if unit else _position(cells[at_position])
            centimorgans = _number(cells[at_map])
        except ValueError:
            raise CharfError(
                f"{path}, line {line}: {cells[at_position][:40]!r} and {cells[at_map][:40]!r} are not"
                " a position in bases and one in centimorgans"
            ) from None
        if position > 0 and math.isfinite(centimorgans):
            columns = points["" if at_contig is None else cells[at_contig]]
            columns[0].append(position)
            columns[1].append(centimorgans)
            columns[2].append(0 if at_id is None or cells[at_id] in _UNKNOWN else hash(cells[at_id]))
    scale = 100 if re.search(r"(?<!centi)morgan|\(m\)", names[at_map][1]) else 1
    return {
        contig: MapPoints(np.rint(position).astype(np.int64), np.array(centimorgans) * scale, np.array(ids))
        for contig, (position, centimorgans, ids) in points.items()
    }


def _sniff(lines: Iterator[str]) -> tuple[str, int]:
    head = list(itertools.islice(lines, SNIFFED_ROWS))
    separator = sniff_separator(text := "".join(head))
    if separator == "," and re.search(r"\w +\d+,\d+(\s|$)", text):  # decimal commas between spaces
        separator = " "
    return separator, min(filter(None, (len(line.split()) for line in head[-9:])), default=0)


def _layout(rows: list[list[str]], path: Path) -> tuple[int, list[tuple[str, str]]]:
    """The first row of values, and each column's role and name."""

    def has_values(cells: list[str]) -> bool:
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
        return not cells[0].startswith("#") and numbers >= 2 and len(cells) in [len(row) for row in rows[-3:]]

    first = next((index for index, cells in enumerate(rows) if has_values(cells)), None)
    if first is None:
        raise CharfError(f"{path}: no line has both a position and centimorgans. {FORMS}.")
    values = list(filter(has_values, rows[first:]))
    for heading in reversed(rows[:first]):
        names = [name.lower().strip("# ") for name in heading if name != "#"]
        names = [""] * (len(values[0]) - len(names)) + names  # R leaves out the name of the row names
        roles = [next((role for role, form in _NAMES.items() if re.fullmatch(form, name)), "") for name in names]
        if {"position", "centimorgans"} <= set(roles):
            return first, list(zip(roles, names, strict=True))
        if {"position", "rate"} <= set(roles):
            raise CharfError(f"{path}: the map has rates but no column of positions in centimorgans")
    roles = _unnamed_roles(list(zip(*values, strict=False)))
    if not roles:
        raise CharfError(f"{path}: it is unclear which columns hold positions and centimorgans. {FORMS}.")
    return first, [(role, "") for role in roles]


def _unnamed_roles(columns: list[tuple[str, ...]]) -> list[str]:
    def are_positions(index: int) -> bool:
        whole = sum(vcf_position(cell).isdecimal() for cell in columns[index])
        return whole > len(columns[index]) / 2 and len(set(columns[index])) > len(columns[index]) / 2

    if len(columns) in (4, 6):
        is_hapmap = len(columns) == 4 and are_positions(1) and not are_positions(3)
        return ["contig", *(["position", "rate", "centimorgans"] if is_hapmap else ["id", "centimorgans", "position"])]
    if len(columns) == 3 and are_positions(0):
        is_rate = any(re.search("[.,]", cell) and _NUMBER.fullmatch(cell) for cell in columns[1])
        return ["position", "rate" if is_rate else "contig", "centimorgans"]
    if len(columns) in (2, 3) and are_positions(-2):
        return ["contig", "position", "centimorgans"][-len(columns) :]
    return []


def _number(cell: str) -> float:
    return math.nan if cell.lower() in _UNKNOWN else float(cell.replace(",", "."))


def _position(cell: str) -> float:
    if not cell.isdecimal() and re.fullmatch(r"\d{1,3}([.,'\s]\d{3})+", cell) and not re.fullmatch(r"\d+\.\d+", cell):
        cell = re.sub(r"\D", "", cell)
    return 0 if cell.lower() in _UNKNOWN else min(int(vcf_position(cell)), 2**50)
