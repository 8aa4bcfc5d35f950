"""Setting and removing a site's tolerances, from numbers as people type them."""

import re
from dataclasses import replace

import sqlalchemy as sa

from reconiq.catalogue import CATALOGUE, MEASURES, Definition
from reconiq.errors import InvalidInput, NotFound
from reconiq.fleet.catalog import LOCK
from reconiq.fleet.decisions import Action, record
from reconiq.fleet.qa.judging import judge_all
from reconiq.fleet.qa.scans import PHANTOMS
from reconiq.fleet.qa.tables import tolerances
from reconiq.fleet.qa.tolerances import INTERVAL, Tolerance, Tolerances
from reconiq.fleet.store import ResultStore
from reconiq.fleet.tables import result_values, results
from reconiq.report import Anatomy
from reconiq.volume import Modality

LONGEST_INTERVAL_DAYS = 3660
# These need lung or a reference, or are scored for readers of patients' images.
_NOT_FOR_PHANTOMS = ("auc_", "lung_", "perceptual", "contrast_kept")


def measures_for(modality: str) -> list[Definition]:
    """The measures that may be given a tolerance."""
    return [
        entry
        for entry in CATALOGUE
        if modality in entry.methods
        and entry.methods[Modality(modality)].applies_to(Anatomy.PHANTOM)
        and not entry.name.startswith(_NOT_FOR_PHANTOMS)
    ]


def menu_for(connection: sa.Connection, modality: str) -> list[Definition]:
    """The measures to offer, which leave out the inserts that none of the site's phantoms has shown."""
    phantoms = sa.select(results.c.id).where(PHANTOMS, results.c.modality == modality)
    taken = sa.select(result_values.c.measure).where(result_values.c.result_id.in_(phantoms))
    seen = set(connection.scalars(taken.distinct()))
    return [entry for entry in measures_for(modality) if entry.name in seen or not entry.is_insert]


def limits_from(measure: str, least: str, most: str) -> tuple[float | None, float | None]:
    """The two ends as they were typed. Either may be empty, and either alone may be "±5" for both."""
    unit = MEASURES[measure].unit.symbol if measure in MEASURES else "days"
    ends = [re.sub(rf"\s|{re.escape(unit)}\s*$", "", text, flags=re.IGNORECASE) for text in (least, most)]
    if not all(ends) and (both := re.fullmatch(r"(?:±|\+/?-)(.+)", "".join(ends))):
        ends = [f"-{both[1]}", both[1]]
    return _number(ends[0]), _number(ends[1])


def _number(text: str) -> float | None:
    bare = re.sub("[−–]", "-", text)
    if re.fullmatch(r"[+-]?[1-9],\d{3}", bare):
        raise InvalidInput(f"{text!r} could mean two numbers; write it without a comma")
    if bare and not re.fullmatch(r"[+-]?(\d{1,9}([.,]\d*)?|[.,]\d+)", bare):
        raise InvalidInput(f"a limit must be a number, not {text[:40]!r}")
    return float(bare.replace(",", ".")) if bare else None


def enter(
    store: ResultStore, tolerance: Tolerance, *, by: str | None = None, note: str | None = None
) -> None:
    """Set a tolerance in place of any for the same measure, scanner and protocol, and judge the scans again."""
    _check(tolerance)
    for name, catalog in (("scanner_id", store.scanners), ("protocol_id", store.protocols)):
        if entry_id := getattr(tolerance, name):
            entry = catalog.get(entry_id)
            if entry.modality != tolerance.modality:
                raise InvalidInput(f"{entry.shown} is {entry.modality}, but that is for {tolerance.modality}")
            tolerance = replace(tolerance, **{name: entry.id})
    summary = f"Set {describe(store, tolerance)} to {limits_in_words(tolerance)}"
    with store.database.write(lock=LOCK) as connection:
        same = (
            tolerances.c[name] == getattr(tolerance, name)
            for name in ("modality", "measure", "scanner_id", "protocol_id")
        )
        connection.execute(tolerances.delete().where(*same))
        connection.execute(tolerances.insert(), vars(tolerance))
        _conclude(connection, tolerance, summary, by, note)


def remove(store: ResultStore, tolerance_id: int, *, by: str | None = None) -> None:
    with store.database.read() as connection:
        tolerance = Tolerances.load(connection).by_id.get(tolerance_id)
    if tolerance is None:
        raise NotFound("that tolerance has been removed or replaced already")
    summary = f"Removed {describe(store, tolerance)}, which was {limits_in_words(tolerance)}"
    with store.database.write(lock=LOCK) as connection:
        if connection.execute(tolerances.delete().where(tolerances.c.id == tolerance_id)).rowcount:
            _conclude(connection, tolerance, summary, by, None)


def describe(store: ResultStore, tolerance: Tolerance) -> str:
    entry = MEASURES.get(tolerance.measure)
    what = f"the tolerance for {entry.label}" if entry else "the interval between phantom scans"
    scanner = tolerance.scanner_id and store.scanners.get(tolerance.scanner_id).shown
    under = f" under {store.protocols.get(tolerance.protocol_id).shown}" if tolerance.protocol_id else ""
    return f"{what} on {scanner or f'every {tolerance.modality} scanner'}{under}"


def limits_in_words(tolerance: Tolerance) -> str:
    least, most = tolerance.least, tolerance.most
    if tolerance.measure == INTERVAL:
        return f"{most:g} day{'s' * (most != 1)}"
    unit = MEASURES[tolerance.measure].unit.symbol if tolerance.measure in MEASURES else ""
    ends = (
        f"at most {most:g}"
        if least is None
        else f"at least {least:g}"
        if most is None
        else f"{least:g} to {most:g}"
    )
    return f"{ends} {unit}".rstrip()


def _conclude(
    connection: sa.Connection, tolerance: Tolerance, summary: str, by: str | None, note: str | None
) -> None:
    record(connection, Action.LIMITS, summary, by, note, scanner_id=tolerance.scanner_id)
    if tolerance.measure != INTERVAL:
        judge_all(connection, scanner_id=tolerance.scanner_id, protocol_id=tolerance.protocol_id)


def _check(tolerance: Tolerance) -> None:
    least, most = tolerance.least, tolerance.most
    if tolerance.measure == INTERVAL:
        if least is not None or tolerance.protocol_id or most not in range(1, LONGEST_INTERVAL_DAYS + 1):
            raise InvalidInput(f"an interval is a whole number of days, from 1 to {LONGEST_INTERVAL_DAYS:,}")
        return
    entry = next((each for each in measures_for(tolerance.modality) if each.name == tolerance.measure), None)
    if entry is None:
        raise InvalidInput(f"that is no measure of {tolerance.modality} phantoms")
    if least is None and most is None:
        raise InvalidInput("give a lower limit, an upper limit or both")
    if least is not None and most is not None and least >= most:
        raise InvalidInput("the lower limit must be under the upper one")
    possible = entry.physical_range
    if (least is not None and least > possible.high) or (most is not None and most < possible.low):
        raise InvalidInput(
            f"no scan could pass: {entry.label} lies from {possible.low:g} to {possible.high:g}"
        )
