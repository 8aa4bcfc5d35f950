"""Counting the results that match a filter, in a time that does not grow with the store."""

from dataclasses import replace
from typing import NamedTuple

import sqlalchemy as sa

from reconiq.fleet.query import Query, select_page
from reconiq.fleet.tables import protocols, results, scanners

MOST_COUNTED = 10_000


class Count(NamedTuple):
    number: int
    is_exact: bool = True  # If it is not, there are more than `number`.


def count_results(connection: sa.Connection, query: Query) -> Count:
    """The whole store, a scanner and a protocol have stored totals. Other matches are counted up to a limit."""
    for column, table in (("scanner_id", scanners), ("protocol_id", protocols)):
        if (entry_id := getattr(query, column)) and replace(query, **{column: None}) == Query():  # type: ignore[arg-type]
            return Count(
                connection.scalar(sa.select(table.c.result_count).where(table.c.id == entry_id)) or 0
            )
    if query == Query():
        unfiled = sa.select(sa.func.count()).where(results.c.scanner_id.is_(None), results.c.current)
        filed = sa.select(sa.func.sum(scanners.c.result_count))
        return Count(sum(int(connection.scalar(total) or 0) for total in (unfiled, filed)))
    matches = select_page(connection, query, {}, None, True).with_only_columns(results.c.id)
    counted = sa.select(sa.func.count()).select_from(matches.limit(MOST_COUNTED + 1).subquery())
    number = connection.execute(counted).scalar_one()
    return Count(min(number, MOST_COUNTED), number <= MOST_COUNTED)
