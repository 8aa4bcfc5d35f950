"""Filing by study the images that release 0.1.0 spooled under their Series Instance UID alone."""

from contextlib import suppress
from datetime import timedelta
from functools import partial

from reconiq.database.engine import Database
from reconiq.fleet.exams import ExamSeries
from reconiq.pacs.arrivals import Arrivals
from reconiq.pacs.backlog import Backlog, State
from reconiq.pacs.spool import Spool, disk_errors
from reconiq.pacs.tables import series
from reconiq.reading import routing
from reconiq.reading.found import BAD_INPUT
from reconiq.reading.limits import MIB


def refile(series_uid: str, spool: Spool, database: Database) -> bool:
    """Move each such image that names a study to its series' key, and return whether there was one.

    The series that gain images become due, which ends any claim on them. A copy that is there already is the
    later one, and stays.
    """
    if not spool.names(series_uid):
        return False
    moved: dict[str, ExamSeries] = {}
    with spool.checkout(series_uid) as paths, disk_errors():
        for path in paths:
            with suppress(*BAD_INPUT):
                if (route := routing(path)).study_uid:
                    moved[path.name] = its = ExamSeries(route.study_uid, series_uid)
                    with path.open("rb") as old, spool.incoming(iter(partial(old.read, MIB), b"")) as file:
                        spool.put(its.key, route.sop_instance_uid or path.name, file)
    entry = Backlog(database).entry(series_uid)
    for its in set(moved.values()):
        Arrivals(database, timedelta(0)).image(its, entry.sender if entry else "")
    spool.delete(series_uid, [*moved])
    if len(moved) == len(paths):
        emptied = series.update().where(series.c.series_uid == series_uid)
        with database.write() as connection:
            connection.execute(emptied.values(state=State.PURGED, claim=None, images=0, reason=None))
    return bool(moved)
