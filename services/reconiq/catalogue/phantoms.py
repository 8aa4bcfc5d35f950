"""The entries of the catalogue that only a CT phantom has."""

from reconiq.catalogue.types import Definition

CT_PHANTOM_ENTRIES: list[Definition] = []
