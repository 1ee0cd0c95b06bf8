"""All that the twin knows of a model, as plain data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from competitor.tasks.osim.twin import native
from competitor.tasks.osim.twin.native import Record


class Unsupported(Exception):
    """Names the part of a model that the twin has no equations for."""


@dataclass
class Blueprint:
    """`tables` are those of native.py. The other fields name their rows, or give a start."""

    tables: dict[str, list[Record]] = field(
        default_factory=lambda: {name: [] for name in native.TABLES}
    )
    gravity: list[float] = field(default_factory=list)
    free: int = 0  # how many of the coordinates, from the first, are not locked
    coordinates: list[str] = field(default_factory=list)
    joints: dict[str, list[int]] = field(default_factory=dict)  # each one's coordinates
    bodies: list[str] = field(default_factory=list)
    markers: list[str] = field(default_factory=list)
    muscles: list[str] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)
    springs: list[str] = field(default_factory=list)
    shapes: list[str] = field(default_factory=list)
    contacts: dict[str, list[int]] = field(default_factory=dict)  # each material's shapes
    start: dict[str, list[float]] = field(default_factory=dict)  # by the field of `State`
    balanced_fibres: list[float] = field(default_factory=list)  # at the start, in equilibrium

    def extend(self, table: str, records: Sequence[Record]) -> list[int]:
        """Returns the span of the new rows."""
        rows = self.tables[table]
        rows += records
        return [len(rows) - len(records), len(records)]

    def add_contact(self, name: str, material: Record, shapes: list[int]) -> None:
        """As in a HuntCrossleyForce, each of the shapes can touch every other."""
        self.extend("pairs", list(self._pairs(len(self.contacts), shapes)))
        members = self.extend("members", [{"shape": shape} for shape in shapes])
        self.extend("materials", [material | {"members": members}])
        self.contacts[name] = shapes

    def _pairs(self, material: int, shapes: list[int]) -> Iterator[Record]:
        rows = self.tables["shapes"]
        for shape, sphere in combinations(sorted(shapes, key=lambda i: rows[i]["radius"]), 2):
            if rows[sphere]["radius"] and rows[shape]["link"] != rows[sphere]["link"]:
                yield {"material": material, "shape": shape, "sphere": sphere}

    def check_size(self) -> None:
        """The library's working memory is of a fixed size."""
        longest = max((muscle["points"][1] for muscle in self.tables["muscles"]), default=0)
        for what, count, most in (
            ("coordinates", len(self.coordinates), native.MAX_COORDINATES),
            ("moving bodies", len(self.tables["links"]) - 1, native.MAX_LINKS - 1),
            ("muscles", len(self.tables["muscles"]), native.MAX_MUSCLES),
            ("points on a muscle's path", longest, native.MAX_PATH),
            ("contact shapes", len(self.tables["shapes"]), native.MAX_SHAPES),
            ("pairs of shapes that can touch", len(self.tables["pairs"]), native.MAX_PAIRS),
        ):
            if count > most:
                raise Unsupported(f"{count} {what}, as it has room for {most}")


def contact_stiffness(stiffness: float) -> float:
    """Of two like surfaces in series, in the form that Simbody's HuntCrossleyForce uses."""
    return stiffness ** (2 / 3) / 2
