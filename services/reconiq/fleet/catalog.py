"""Scanners and protocols: recognised from their tags, renamed and merged by the physicist."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from reconiq.database.engine import Database, row_by_id
from reconiq.database.schema import now
from reconiq.errors import InvalidInput, NotFound
from reconiq.fleet import names
from reconiq.fleet.decisions import Action, record
from reconiq.fleet.dose import refresh as doses
from reconiq.fleet.drift.merging import follow_merges
from reconiq.fleet.exam_tables import dose_reports
from reconiq.fleet.qa.judging import judge_all
from reconiq.fleet.tables import SCANNER_TAGS, protocols, results, scanners
from reconiq.fleet.words import revealed
from reconiq.volume import Acquisition

LOCK = "results"
"""This lock is held while results are stored or moved, so that none is filed under an entry that is being merged."""

LONGEST_NAME = 120  # characters
_FILED = (
    results,
    dose_reports,
)  # the tables whose rows are filed under a scanner and a protocol by their tags


class Catalog:
    """The list of scanners or of protocols. `reference` is the column of `results` that points into `table`.

    An entry that was merged into another keeps its row, so that later series with its tags go to the other entry,
    and so that the merge can be undone. Each row has a `shown` name, which tells apart entries that share a `name`.
    """

    def __init__(
        self, database: Database, table: sa.Table, reference: sa.Column[int], shown: sa.ColumnElement[str]
    ) -> None:
        self._database = database
        self._table = table
        self._reference = reference
        self._entries = sa.select(table, shown.label("shown")).order_by(table.c.name, table.c.id)
        self._noun = table.name.removesuffix("s")

    def all(self) -> list[sa.Row[Any]]:
        """Every entry that has not been merged into another, in order of name."""
        with self._database.read() as connection:
            entries = connection.execute(self._entries.where(self._table.c.merged_into.is_(None)))
            return sorted(entries, key=lambda entry: names.name_order(entry.name))

    def merged_into(self, entry_id: int) -> list[sa.Row[Any]]:
        """The entries that were merged into this one, directly or by way of another."""
        with self._database.read() as connection:
            return self._merged_into(connection, entry_id)

    def get(self, entry_id: int) -> sa.Row[Any]:
        """The entry with this id or, if it was merged, the entry that it was merged into."""
        with self._database.read() as connection:
            return self._get(connection, entry_id)

    def named(self, text: str) -> sa.Row[Any]:
        """The entry that has this name, in any letter case, or failing that the entry that has this id."""
        entries = [entry for entry in self.all() if entry.name.casefold().split() == text.casefold().split()]
        if len(entries) > 1:
            ids = ", ".join(f"{entry.id} ({entry.modality})" for entry in entries)
            raise InvalidInput(f"several {self._table.name} have that name; give one of the ids {ids}")
        if not (entries or (text.isdecimal() and len(text) < 19)):
            raise NotFound(f"no {self._noun} has that name")
        return entries[0] if entries else self.get(int(text))

    def rename(self, entry_id: int, name: str, *, by: str | None = None) -> None:
        name = " ".join(name.split())
        if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
            raise InvalidInput(f"a {self._noun}'s name must be 1 to {LONGEST_NAME} printable characters")
        with self._database.write(lock=LOCK) as connection:
            entry = self._get(connection, entry_id)
            if name != entry.name:
                self._update(connection, entry.id, name=name)
                record(connection, Action.RENAME, f"Renamed the {self._noun} {entry.shown} to {name}", by)

    def merge(self, entry_id: int, *, into: int, by: str | None = None) -> None:
        """Move an entry's results, past and future, to another entry."""
        with self._database.write(lock=LOCK) as connection:
            source, target = self._get(connection, entry_id), self._get(connection, into)
            if source.id == target.id:
                raise InvalidInput(f"a {self._noun} cannot be merged into itself")
            # A form from an old page would otherwise merge the entry's heir, which nobody chose.
            if source.id != entry_id:
                raise InvalidInput(f"that {self._noun} has already been merged into {source.shown}")
            if source.modality != target.modality:
                kinds = f"{source.modality} and {target.modality} {self._table.name}"
                raise InvalidInput(f"{kinds} cannot be merged")
            for table in _FILED:
                column = table.c[self._reference.name]
                connection.execute(table.update().where(column == source.id).values({column: target.id}))
            self._update(connection, source.id, merged_into=target.id)
            summary = f"Merged the {self._noun} {source.shown} into {target.shown}"
            record(connection, Action.MERGE, summary, by)
            self._refile(connection, source.id, target.id)

    def unmerge(self, entry_id: int, *, by: str | None = None) -> None:
        """Give a merged entry back every result that has its tags, or those of an entry merged into it."""
        with self._database.write(lock=LOCK) as connection:
            entry, heir = self._row(connection, entry_id), self._get(connection, entry_id)
            if entry.id == heir.id:
                raise InvalidInput(f"the {self._noun} {entry.shown} is not merged into another")
            own = {each.fingerprint for each in (entry, *self._merged_into(connection, entry.id))}
            for table in _FILED:
                column = table.c[self._reference.name]
                filed = sa.select(table.c.id, table.c.acquisition).where(column == heir.id)
                leaving = [
                    {"leaving": row.id}
                    for row in connection.execute(filed)
                    if self.fingerprint(entry.modality, row.acquisition) in own
                ]
                if leaving:
                    each = table.update().where(table.c.id == sa.bindparam("leaving"))
                    connection.execute(each.values({column: entry.id}), leaving)
            self._update(connection, entry.id, merged_into=None)
            summary = f"Separated the {self._noun} {entry.shown} from {heir.shown}"
            record(connection, Action.UNMERGE, summary, by)
            self._refile(connection, heir.id, entry.id)

    @classmethod
    def fingerprint(cls, modality: str, tags: Mapping[str, Any]) -> str:
        """What identifies an entry, in any letter case or spacing. `tags` are the fields of an `Acquisition`."""
        words = [(part or "").casefold().split() for part in (modality, *cls._identity(modality, tags))]
        return hashlib.sha256(json.dumps(words).encode()).hexdigest()

    @staticmethod
    def _identity(modality: str, tags: Mapping[str, Any]) -> list[str | None]:
        raise NotImplementedError

    def _enter(
        self, connection: sa.Connection, modality: str, acquisition: Acquisition, **values: str | None
    ) -> int:
        """The id under which to file a result or a dose report. If no entry matches, one is made from `values`."""
        table, fingerprint = self._table, self.fingerprint(modality, vars(acquisition))
        known = sa.select(table.c.id, table.c.merged_into).where(table.c.fingerprint == fingerprint)
        if entry := connection.execute(known).first():
            entry_id: int = self._get(connection, entry.id).id if entry.merged_into else entry.id
        else:
            new = table.insert().values(fingerprint=fingerprint, modality=modality, result_count=0, **values)
            entry_id = connection.execute(new.returning(table.c.id)).scalar_one()
        return entry_id

    def count(self, connection: sa.Connection, entry_id: int | None, change: int) -> None:
        """Add `change` to the entry's stored number of results. A new one is noted in its `last_scored_at`."""
        arrival = {"last_scored_at": now()} if change > 0 else {}
        self._update(connection, entry_id, result_count=self._table.c.result_count + change, **arrival)

    def _update(self, connection: sa.Connection, entry_id: int | None, **values: object) -> None:
        connection.execute(self._table.update().where(self._table.c.id == entry_id).values(**values))

    def _refile(self, connection: sa.Connection, source_id: int, target_id: int) -> None:
        """Bring the totals and the charts of two entries up to date, after results have moved between them."""
        totals = sa.select(sa.func.count().filter(results.c.current), sa.func.max(results.c.scored_at))
        for entry_id in (source_id, target_id):
            count, latest = connection.execute(totals.where(self._reference == entry_id)).one()
            self._update(connection, entry_id, result_count=count, last_scored_at=latest)
        doses.follow_merges(connection, self._reference.name, source_id)
        follow_merges(connection, self._reference.name, source_id)
        for entry_id in (source_id, target_id):
            judge_all(connection, **{self._reference.name: entry_id})

    def _row(self, connection: sa.Connection, entry_id: int) -> sa.Row[Any]:
        if entry := row_by_id(connection, self._entries, self._table.c.id, entry_id):
            return entry
        raise NotFound(f"there is no {self._noun} {entry_id}")

    def _get(self, connection: sa.Connection, entry_id: int) -> sa.Row[Any]:
        entry = self._row(connection, entry_id)
        return self._get(connection, entry.merged_into) if entry.merged_into else entry

    def _merged_into(self, connection: sa.Connection, entry_id: int) -> list[sa.Row[Any]]:
        direct = connection.execute(self._entries.where(self._table.c.merged_into == entry_id)).all()
        return [each for entry in direct for each in (entry, *self._merged_into(connection, entry.id))]


class Scanners(Catalog):
    def __init__(self, database: Database) -> None:
        super().__init__(database, scanners, results.c.scanner_id, names.SCANNER)

    @staticmethod
    def _identity(modality: str, tags: Mapping[str, Any]) -> list[str | None]:
        return [tags[tag] for tag in SCANNER_TAGS]

    def retire(self, scanner_id: int, *, by: str | None = None) -> None:
        """Record that a scanner is out of use, so that its silence is no stall. Its next live exam ends this."""
        with self._database.write(lock=LOCK) as connection:
            scanner = self._get(connection, scanner_id)
            record(
                connection, Action.RETIRE, f"Marked {scanner.shown} as out of use", by, scanner_id=scanner.id
            )

    def identify(self, connection: sa.Connection, modality: str, acquisition: Acquisition) -> int:
        """The id of the scanner that made a series. A difference in any identifying tag makes another scanner.

        Splitting is the safer mistake. The physicist can see one machine listed twice and merge it, whereas two
        machines under one entry would be blended on the charts unnoticed.
        """
        tags = {tag: getattr(acquisition, tag) for tag in SCANNER_TAGS}
        make = " ".join(
            filter(None, [acquisition.manufacturer, acquisition.model, acquisition.serial_number])
        )
        name = acquisition.station or make or f"Unnamed {modality} scanner"
        return self._enter(connection, modality, acquisition, name=name, **tags)


class Protocols(Catalog):
    def __init__(self, database: Database) -> None:
        super().__init__(database, protocols, results.c.protocol_id, names.PROTOCOL)

    @staticmethod
    def _identity(modality: str, tags: Mapping[str, Any]) -> list[str | None]:
        return [tags["protocol"] or tags["body_part"] or f"Unnamed {modality} protocol"]

    def identify(self, connection: sa.Connection, modality: str, acquisition: Acquisition) -> int:
        """The id of a series' protocol. It is matched by name across the fleet, so that scanners can be compared."""
        [name] = self._identity(modality, vars(acquisition))
        return self._enter(connection, modality, acquisition, name=revealed(connection, name))
