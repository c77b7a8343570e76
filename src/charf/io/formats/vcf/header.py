"""A VCF header. Its lines are kept as they were written."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from charf.errors import CharfError
from charf.io import limits

FIXED_COLUMNS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
# vcftools takes a comma in a description for the start of another attribute.
FLAG = (
    "IMP",
    "1 if charf filled the call; 2 if it corrected the call; 3 if it called it afresh from its reads; otherwise 0",
)
TYPED = ("TYPED", "charf found calls of the site in the input")
IMPUTED = ("IMPUTED", "charf imputed all calls of the site from the panel")
TYPED_ONLY = ("TYPED_ONLY", "charf did not find the site in the panel")
FAM_KEY = "plinkSample"  # of the lines that keep a sample's .fam row
OTHER_SCALE = "charfOtherScale"  # names a field of the input, GP or DS, whose values are not on charf's scale

_DECLARATION = re.compile(r"##(INFO|FORMAT|FILTER|contig)=<(.*)>")
_ATTRIBUTE = re.compile(r'\s*([^=,]+)=("(?:[^"\\]|\\.)*"|[^,]*),?')
_DECLARABLE = re.compile(r'[^\s,"<>]+|<[^\s,"<>]+>')
_RESERVED = {
    ("INFO", "AC"): ("A", "Integer"),
    ("INFO", "AF"): ("A", "Float"),
    ("INFO", "AN"): ("1", "Integer"),
    ("INFO", "NS"): ("1", "Integer"),
    ("INFO", "MAF"): (".", "Float"),
    ("INFO", "END"): ("1", "Integer"),
    ("FORMAT", "GT"): ("1", "String"),
    ("FORMAT", "DS"): ("A", "Float"),
    ("FORMAT", "GL"): ("G", "Float"),
    ("FORMAT", "PL"): ("G", "Float"),
    ("FORMAT", "GP"): ("G", "Float"),
}


def decode(text: bytes) -> str:
    """Bytes that are not UTF-8 survive `encode`."""
    return text.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


@dataclass
class Header:
    lines: list[str]  # all but the line of column names
    samples: list[str]
    declared: dict[tuple[str, str], dict[str, str]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        lines, self.lines = self.lines, []
        for line in lines:
            self.add(line)

    @classmethod
    def parse(cls, text: bytes) -> "Header":
        *lines, columns = decode(text).removesuffix("\n").split("\n")
        return cls(lines, columns.split("\t")[len(FIXED_COLUMNS) :])

    def text(self) -> bytes:
        return encode("\n".join([*self.lines, "\t".join(FIXED_COLUMNS + self.samples), ""]))

    def add(self, line: str) -> None:
        self.lines.append(line)
        if match := _DECLARATION.fullmatch(line):
            attributes = dict(_ATTRIBUTE.findall(match[2]))
            self.declared.setdefault((match[1], attributes.get("ID", "")), attributes)

    def absorb(self, other: "Header") -> None:
        """Take on another file's lines, but for those that this header has or declares in its own way."""
        present = set(self.lines)
        for line in other.lines:
            if line in present or line.startswith("##fileformat="):
                continue
            if not any(key in self.declared for key in Header([line], []).declared):
                self.add(line)

    def values(self, key: str) -> list[str]:
        return [line.partition("=")[2] for line in self.lines if line.startswith(f"##{key}=")]

    def fam_rows(self) -> dict[str, str]:
        """By the name of the sample."""
        return dict(row.partition(" ")[::2] for row in reversed(self.values(FAM_KEY)))

    def declare(self, kind: str, key: str, number: str, value_type: str, description: str) -> None:
        if (kind, key) not in self.declared:
            self.add(f'##{kind}=<ID={key},Number={number},Type={value_type},Description="{description}">')

    def redeclare(self, kind: str, key: str, old: str, new: str) -> None:
        """Change an attribute that the output's values would break."""
        start = f"##{kind}=<ID={key},"
        self.lines = [line.replace(f"{old},", f"{new},", 1) if line.startswith(start) else line for line in self.lines]

    def declare_used(self, kind: str, key: str, has_value: bool = True) -> None:
        """Declare what the records use, as readers of BCF and many of VCF need."""
        if (kind, key) in self.declared or key == "." or not _DECLARABLE.fullmatch(key):
            return
        description = "Not declared in the input"
        if kind == "contig":
            self.add(f"##contig=<ID={key}>")
        elif kind == "FILTER":
            self.add(f'##FILTER=<ID={key},Description="{"All filters passed" if key == "PASS" else description}">')
        else:
            number, value_type = _RESERVED.get((kind, key), (".", "String")) if has_value else ("0", "Flag")
            self.declare(kind, key, number, value_type, "Genotype" if key == "GT" else description)

    def own_key(self, kind: str, key: str, description: str) -> str:
        """The name for a field of charf's: `key`, unless the input means something else by that."""
        while not re.search(
            f"charf|{re.escape(description)}", self.declared.get((kind, key), {}).get("Description", "charf")
        ):
            key = f"CHARF_{key}"
        return key

    def was_called_afresh(self) -> bool:
        """Whether an earlier run has weighed the reads of the calls that it flagged, even as unchanged."""
        return any('"keep_calls": false' in settings for settings in self.values("charfSettings"))

    def flag_key(self) -> str | None:
        """The field by which an earlier run marked the calls it filled."""
        key = self.own_key("FORMAT", *FLAG)
        return key if ("FORMAT", key) in self.declared else None


def check_samples(samples: Iterable[str], place: str) -> None:
    counts = Counter(samples)
    if not counts:
        raise CharfError(f"{place}: there are no samples, so no genotypes")
    if counts.total() > limits.SAMPLES:
        raise CharfError(f"{place}: {counts.total():,} samples are more than the limit of {limits.SAMPLES:,}")
    if "" in counts:
        raise CharfError(f"{place}: a sample has no name")
    name, count = counts.most_common(1)[0]
    if count > 1:
        raise CharfError(f"{place}: the sample name {name!r} is repeated; every sample needs a name of its own")
