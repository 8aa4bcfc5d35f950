"""The receiving path without its sockets, threads or clock."""

import io
from datetime import timedelta

from reconiq.database.schema import now
from reconiq.errors import Unavailable
from reconiq.fleet import outbox
from reconiq.fleet.query import Query
from reconiq.fleet.store import ResultStore
from reconiq.pacs.backlog import Backlog
from reconiq.pacs.delivery import Delivery
from reconiq.pacs.intake import Intake
from reconiq.pacs.retention import Retention
from reconiq.pacs.settings import SpoolSettings, WorkerSettings
from reconiq.pacs.spool import FolderSpool
from reconiq.pacs.tables import series
from reconiq.pacs.worker import Worker
from reconiq.report import Measure, Report


def give_up_report(database, result_id, reason):
    def refuse(_):
        raise Unavailable(reason)

    with database.write() as connection:
        outbox.owe(connection, outbox.Kind.REPORT, result_id)
    outbox.deliver(database, outbox.Kind.REPORT, refuse, patience=timedelta(0))


class Pipeline:
    """Its scorer measures the mean of every voxel, after calling `on_score`."""

    def __init__(self, database, folder, **worker):
        self.database, self.folder, self.scorings, self.on_score = database, folder, 0, lambda: None
        self.store = ResultStore(database)
        self.spool, self.backlog = FolderSpool(folder), Backlog(database)
        self.worker = Worker(self.store, self.spool, self, WorkerSettings(**worker))
        self.retention = Retention(database, self.spool, SpoolSettings(), timedelta(0))

    def score(self, volume, **_):
        self.scorings += 1
        self.on_score()
        mean = volume.voxels().mean()
        return Report(modality="CT", slices=len(volume), measures={"mean": Measure(mean, mean, mean)})

    def receive(self, objects, cut=None):
        intake = Intake(self.store, self.spool, timedelta(hours=1))  # new, since `wait` skips its slack
        for each in objects:
            each.save_as(file := io.BytesIO(), enforce_file_format=True)
            intake.receive(
                Delivery("PACS", each.SOPClassUID, each.SOPInstanceUID, iter([file.getvalue()[:cut]]))
            )

    def wait(self, **span):
        """As if this long had passed since whatever the backlog waits for."""
        with self.database.write() as connection:
            connection.execute(series.update().values(due_at=now() - timedelta(**span)))

    def work(self):
        self.wait()
        return self.worker.work_next()

    def purge(self, days=2):
        self.wait(days=days)
        while self.retention.purge_next():
            pass

    def results(self, **query):
        return [(each.report.status, each.report.slices) for each in self.store.find(Query(**query))]

    def held(self):
        return len([path for path in self.folder.rglob("*") if path.is_file()])

    def entry(self):
        return self.backlog.entry("1.2.3 in 1.2")
