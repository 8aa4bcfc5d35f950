"""The three ways in which DICOM elements are encoded, and what the parser does with each tag."""

import functools
import struct
from dataclasses import dataclass
from enum import Enum, auto

from reconiq.reading.dicom.dictionary import ATTRIBUTES, CODE_SEQUENCES, MACROS, PRIVATE, PRIVATE_SEQUENCES

_SHORT_VRS = b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split()
_LONG_VRS = b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split()


class Role(Enum):
    MACRO = auto()
    PRIVATE_MACRO = auto()
    CODES = auto()
    FRAMES = auto()
    TILES = auto()
    CREATOR = auto()
    WANTED = auto()
    PIXELS = auto()
    ITEM_END = auto()


@dataclass(frozen=True, eq=False)
class Roles:
    """For each tag as it is read, the keyword to keep its value under, or else its role.

    The table is wrapped so that caches can key it by identity.
    """

    table: dict[int, str | Role]
    wanted: frozenset[int] = frozenset()  # the tags that a search is for, whatever their roles


def _private_role(keyword: str) -> str | Role:
    if keyword in PRIVATE_SEQUENCES:
        return Role.PRIVATE_MACRO
    return Role.TILES if keyword == "UnitedImagingTileSequence" else keyword


_PRIVATE_TAGS = {tag: _private_role(keyword) for block in PRIVATE.values() for keyword, tag in block.items()}
_STRUCTURE: dict[int, str | Role] = {0x7FE00010: Role.PIXELS, 0xFFFEE00D: Role.ITEM_END}
_ROLES: dict[int, str | Role] = {
    **{tag: keyword for keyword, tag in ATTRIBUTES.items()},
    **dict.fromkeys(MACROS.values(), Role.MACRO),
    **dict.fromkeys(CODE_SEQUENCES.values(), Role.CODES),
    # Anonymisers may drop a creator and keep its elements, so its usual block is assumed until one claims it.
    **_PRIVATE_TAGS,
    **{
        group << 16 | block: Role.CREATOR
        for group in {tag >> 16 for tag in _PRIVATE_TAGS}
        for block in range(0x10, 0x100)
    },
    0x52009230: Role.FRAMES,
    **_STRUCTURE,
}


class Encoding:
    """`order` is "<" or ">". Tags and VRs are compared as the integers that `element` unpacks them to."""

    def __init__(self, order: str, *, explicit: bool) -> None:
        def vrs(names: list[bytes]) -> frozenset[int]:
            return frozenset(struct.unpack(f"{order}H", name)[0] for name in names if explicit)

        self.explicit, self.big_endian = explicit, order == ">"
        self.element = struct.Struct(f"{order}IHH").unpack_from
        self.item = struct.Struct(f"{order}II").unpack_from
        self.item_tag, self.end_tag = self.swapped(0xFFFEE000), self.swapped(0xFFFEE0DD)
        self.short_vrs, self.long_vrs = vrs(_SHORT_VRS), vrs(_LONG_VRS)
        self.unknown_vrs, self.name_vrs = vrs([b"UN"]), vrs([b"PN"])
        self.plain_vrs = self.short_vrs - self.name_vrs  # these hold neither a name nor a sequence

    @functools.cached_property
    def roles(self) -> Roles:
        return Roles({self.swapped(tag): role for tag, role in _ROLES.items()})

    def swapped(self, tag: int) -> int:
        """Turn a tag into the integer that it is read as, or back. In little-endian its halves change places."""
        return tag if self.big_endian else tag >> 16 | (tag & 0xFFFF) << 16


IMPLICIT = Encoding("<", explicit=False)
EXPLICIT = Encoding("<", explicit=True)
BIG_ENDIAN = Encoding(">", explicit=True)


@functools.lru_cache(maxsize=256)
def with_creator(roles: Roles, encoding: Encoding, creator_tag: int, creator: bytes) -> Roles:
    """The roles once `creator` has claimed a private block, for the rest of its data set or item."""
    group, block = divmod(encoding.swapped(creator_tag), 0x10000)
    own = PRIVATE.get(creator.strip(b" \0").decode("ascii", "replace").upper(), {})
    claimed = {
        encoding.swapped(group << 16 | block << 8 | tag & 0xFF): _private_role(keyword)
        for keyword, tag in own.items()
        if tag >> 16 == group
    }
    assumed = {encoding.swapped(tag) for tag in _PRIVATE_TAGS if tag >> 8 == group << 8 | block}
    if assumed == claimed.keys() and claimed.items() <= roles.table.items():
        return roles
    table = roles.table.copy()
    for tag in assumed:
        table.pop(tag, None)
    table.update(claimed)
    return Roles(table, roles.wanted)


@functools.lru_cache(maxsize=16)
def search_roles(wanted: frozenset[int], encoding: Encoding, reading: bool) -> Roles:
    """The roles in a search. Unless it is also `reading`, it takes every private block and sequence alike."""
    roles = dict.fromkeys(wanted, Role.WANTED) | (_ROLES if reading else _STRUCTURE)
    table = {encoding.swapped(tag): role for tag, role in roles.items()}
    return Roles(table, frozenset(map(encoding.swapped, wanted)))
