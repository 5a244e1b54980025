"""Reading a NodeResourceTopology object."""

import re
from decimal import Decimal
from typing import NamedTuple

from lab.api import Json

SUFFIXES = (
    {"": Decimal(1), "m": Decimal("0.001")}
    | {letter: Decimal(1000**power) for power, letter in enumerate("kMGTPE", 1)}
    | {f"{letter}i": Decimal(1024**power) for power, letter in enumerate("KMGTPE", 1)}
)


class Amounts(NamedTuple):
    capacity: int
    allocatable: int
    available: int


Figures = dict[str, dict[str, Amounts]]
"""By zone name, then by resource name."""


def quantity(text: str | int) -> int:
    """A Kubernetes quantity, rounded down to a whole number."""
    parts = re.fullmatch(r"(-?[\d.]+)([a-zA-Z]*)", str(text))
    if not parts:
        raise ValueError(f"{text!r} is not a quantity")
    return int(Decimal(parts[1]) * SUFFIXES[parts[2]])


def figures(nrt: Json | None) -> Figures:
    """Empty if there is no object."""
    return {
        zone["name"]: {
            resource["name"]: Amounts(*(quantity(resource[key]) for key in Amounts._fields))
            for resource in zone.get("resources", [])
        }
        for zone in (nrt or {}).get("zones", [])
    }


def available(nrt: Json | None, resource: str = "cpu") -> list[int]:
    """What is left of a resource in each zone that has it."""
    return [zone[resource].available for zone in figures(nrt).values() if resource in zone]


def version(nrt: Json | None) -> tuple[str, int] | None:
    """The object's UID, and how many contents it has had."""
    return (nrt["metadata"]["uid"], nrt["metadata"]["generation"]) if nrt else None


def attributes(holder: Json | None) -> dict[str, str]:
    """An object's or a zone's."""
    return {entry["name"]: entry["value"] for entry in (holder or {}).get("attributes", [])}
