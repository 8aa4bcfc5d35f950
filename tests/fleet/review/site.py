"""Helpers that set limits and make reviews of the made-up fleet, whose exam 16 is the first of 2 March 2026."""

from datetime import date

from reconiq.fleet.limits.tables import limits
from reconiq.fleet.review.period import Period
from reconiq.fleet.review.review import review

MARCH_2 = Period(date(2026, 3, 2), date(2026, 3, 2))
TODAY, YESTERDAY = range(16, 28), range(4, 16)
BODY = {"diameter_mm": 280, "ctdi_phantom_cm": 32}  # At unit dose, such a patient has a d′ of 3.


def set_limits(fleet, protocol="Chest", **values):
    with fleet.database.write() as connection:
        connection.execute(limits.insert().values(protocol=protocol, **values))


def reviewed(fleet, period=MARCH_2, **options):
    return fleet.read(review, period, **options)


def outlooks(fleet):
    return {line.scanner: line.outlook for section in reviewed(fleet).sections for line in section.lines}
