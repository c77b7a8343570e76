"""Every array that charf keeps on disk, and the zarr groups (format 2) that hold them."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from numcodecs import Zstd

from charf.errors import CharfError, check_format

CODEC = Zstd(level=1, checksum=True)
CHUNK_VALUES = 1 << 18  # of an array that is saved whole


class Array(NamedTuple):
    name: str
    dtype: type  # the narrowest that it is stored as
    dimensions: str
    meaning: str


# VCF Zarr's.
SAMPLE_ID = Array("sample_id", str, "samples", "names")
CONTIG_ID = Array("contig_id", str, "contigs", "the contigs that have variants, in the variants' order")
FILTER_ID = Array("filter_id", str, "filters", "PASS, then those that the header declares")
FILTER_DESCRIPTION = Array("filter_description", str, "filters", "from the header")
VARIANT_CONTIG = Array("variant_contig", np.int32, "variants", "an index into contig_id")
VARIANT_POSITION = Array("variant_position", np.int32, "variants", "POS, sorted within each contig")
VARIANT_LENGTH = Array("variant_length", np.int32, "variants", "the bases that a record covers")
VARIANT_ID = Array("variant_id", str, "variants", "ID")
VARIANT_ALLELE = Array("variant_allele", str, "variants alleles", "REF, each ALT, then empty strings")
VARIANT_QUALITY = Array("variant_quality", np.float32, "variants", "QUAL")
VARIANT_FILTER = Array("variant_filter", bool, "variants filters", "whether FILTER names it")
CALL_GENOTYPE = Array("call_genotype", np.int8, "variants samples ploidy", "allele numbers, MISSING or PADDING")
CALL_PHASED = Array(
    "call_genotype_phased", bool, "variants samples", "whether the alleles are in the haplotypes' order"
)
REGION_INDEX = Array("region_index", np.int32, "region_index_values region_index_fields", "for queries by region")
BY_VARIANT = (
    *(VARIANT_CONTIG, VARIANT_POSITION, VARIANT_LENGTH, VARIANT_ID, VARIANT_ALLELE, VARIANT_QUALITY, VARIANT_FILTER),
    *(CALL_GENOTYPE, CALL_PHASED),
)

# A store's others, in a group that other readers pass over.
ALLELE_COUNT = Array("charf/allele_count", np.int16, "variants", "REF included")
SITE_CALLED = Array(
    "charf/site_called", bool, "variants", "whether it has a whole call or reads and is not MONOALLELIC"
)
SAMPLE_CALLED = Array("charf/sample_called", bool, "scopes samples", "has calls: at all, then on sex-limited contigs")
SAMPLE_BATCH = Array("charf/sample_batch", np.int32, "samples", "the number of its batch or chip, or 0")
PARENTS = Array("charf/parents", np.int32, "individuals parents", "the sire's and the dam's index, or -1")
ANCESTOR_ID = Array("charf/ancestor_id", str, "ancestors", "names of the individuals that come after the samples")
CENTIMORGANS = Array("charf/centimorgans", np.float64, "variants", "from a genetic map; NaN on a contig that it lacks")
PANEL_MARKER = Array("charf/panel_marker", np.int64, "variants alts", "the marker of each ALT in the panel, or -1")
IN_PANEL = Array("charf/in_panel", bool, "variants", "whether it has any such marker")
EVIDENCE_WIDTHS = Array("charf/evidence_widths", np.uint8, "variants layers", "the rows of each layer of its evidence")

# A span's fills.
FILL_FIRST = Array("first", np.int64, "bounds of", "per variant and for the end: its first call and first probability")
FILL_CALL = Array(
    "call",
    np.uint8,
    "calls step_ploidy_size",
    "its sample less the variant's one before, its ploidy and genotype count",
)
FILL_PROBABILITY = Array("probability", np.uint16, "genotypes", "in 60,000ths, call after call, in GP's order")

# Its phase, with the halo's, as `Phase` has it.
PHASE_MARKER = Array("marker", np.int64, "markers variant_allele", "its variant, and the allele that it counts")
PHASE_LEAD = Array("lead", np.int8, "markers samples", "the first haplotype's lead in that allele")
PHASE_UNLINKED = Array("unlinked", np.uint8, "markers sample_bits", "whether a phase set starts")
PHASE_SWITCHES = Array("switches", np.float32, "samples facts", "linked pairs, switches expected, sire first")


class Group:
    """zarr takes long to import and about a millisecond a call, so it is imported late and arrays stay open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._arrays: dict[Array, Any] = {}

    @classmethod
    def create(cls, path: Path, attributes: dict[str, Any]) -> "Group":
        import zarr

        zarr.create_group(path, zarr_format=2, attributes=attributes)
        return cls(path)

    def open(self) -> Any:
        import zarr

        return zarr.open_group(self.path, mode="r", zarr_format=2, use_consolidated=False)

    def attributes(self, newest_format: int) -> dict[str, Any]:
        with intact(self.path / ".zattrs"):
            attributes: dict[str, Any] = self.open().attrs.asdict()
            check_format(attributes["format_version"], newest_format, self.path)
        return attributes

    def add(self, array: Array, shape: Sequence[int], chunks: Mapping[str, int], dtype: Any = None) -> None:
        """A dimension that `chunks` does not name is not cut."""
        import zarr

        dimensions = array.dimensions.split()
        self._arrays[array] = zarr.create_array(
            self.path / array.name,
            shape=tuple(shape),
            chunks=tuple(
                max(1, min(size, chunks.get(axis, size))) for axis, size in zip(dimensions, shape, strict=True)
            ),
            dtype=dtype or array.dtype,
            compressors=CODEC,
            fill_value=None,
            zarr_format=2,
            attributes={"_ARRAY_DIMENSIONS": list(dimensions)},
            config={"write_empty_chunks": True},
        )

    def write(self, array: Array, start: int, values: np.ndarray) -> None:
        """Threads may write at once, but not to one chunk."""
        self._arrays[array][start : start + len(values)] = values

    def save(self, array: Array, values: np.ndarray, dtype: Any = None) -> None:
        rows = -(-len(values) // (values.size // CHUNK_VALUES + 1))
        self.add(array, values.shape, {array.dimensions.split()[0]: rows}, dtype)
        self.write(array, 0, values)

    def read(self, array: Array, start: int = 0, stop: int | None = None) -> np.ndarray:
        import zarr

        with intact(path := self.path / array.name):
            if (stored := self._arrays.get(array)) is None:
                stored = self._arrays[array] = zarr.open_array(path, mode="r", zarr_format=2)
            rows, size = range(stored.shape[0])[start:stop], stored.chunks[0]
            values = np.asarray(stored[rows.start : rows.stop])
            first_axis = range(rows.start // size, -(-rows.stop // size))
            for chunk in itertools.product(first_axis, *map(range, stored.cdata_shape[1:])):
                (path / stored.metadata.encode_chunk_key(chunk)).stat()  # zarr reads a lost chunk as zeros
        return values.astype(object) if array.dtype is str else values


@contextmanager
def intact(path: Path) -> Iterator[None]:
    """Name `path` as damaged if what is read from it is lost or makes no sense."""
    try:
        yield
    except CharfError:
        raise
    except (
        RuntimeError,
        ValueError,
        LookupError,
        TypeError,
        FileNotFoundError,
        NotADirectoryError,
        BadZipFile,
    ) as error:
        raise CharfError(f"{path} is damaged; delete the folder it belongs to and run again") from error


def decompress(path: Path) -> bytes:
    with intact(path):
        return CODEC.decode(path.read_bytes())
