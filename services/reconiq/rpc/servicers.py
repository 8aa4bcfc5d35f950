"""`ScoringService`, which every scoring server has. A family's own service extends its servicer."""

import re
from collections.abc import AsyncIterator, Sequence

from reconiq import logs
from reconiq.catalogue import CATALOGUE
from reconiq.reading import Limits, read
from reconiq.report import Report
from reconiq.rpc.backend import Backend
from reconiq.rpc.calls import request_header
from reconiq.rpc.reports import (
    definition_to_proto,
    models_to_proto,
    optional,
    report_to_proto,
    task_from_proto,
)
from reconiq.rpc.routing import FAMILIES_HEADER
from reconiq.rpc.uploads import MAX_FILES, FileUpload, VolumeUpload
from reconiq.rpc.volumes import modality_from_proto, spacing_from_proto
from reconiq.scoring.api import score_found
from reconiq.scoring.models import FamilyScorer
from reconiq.v1 import report_pb2, volume_pb2
from reconiq.v1 import services_pb2 as pb

log = logs.get_logger(__name__)
_UPLOAD_LIMITS = Limits(zip_members=MAX_FILES, count_together=True)


class ScoringServicer:
    """Scores uploads with the given families, or with those of them that a call's header lists."""

    def __init__(self, backend: Backend, families: Sequence[str]) -> None:
        self._backend, self._families = backend, families

    async def ScoreVolume(self, chunks: AsyncIterator[volume_pb2.VolumeChunk]) -> report_pb2.Report:
        async with self._backend.received(VolumeUpload, chunks) as upload:
            (volume,), reference = upload.finish(1)
            report = await self._backend.in_turn(
                lambda: self._scorer().score(
                    volume, task=upload.task, reference=reference, borrowed=upload.borrowed
                )
            )
        return self._reply(report)

    async def ScoreFiles(
        self, chunks: AsyncIterator[volume_pb2.FileChunk]
    ) -> AsyncIterator[report_pb2.Report]:
        async with self._backend.received(FileUpload, chunks) as upload, self._backend.catalogues:
            options, scorer = upload.options or volume_pb2.FileOptions(), self._scorer()
            task = task_from_proto(optional(options, "task"))
            founds = read(
                upload.finish(),
                modality=modality_from_proto(options.modality),
                spacing=spacing_from_proto(optional(options, "spacing")),
                hu_offset=optional(options, "hu_offset"),
                limits=_UPLOAD_LIMITS,
            )
            reports = (score_found(found, scorer, task=task) for found in founds)
            while report := await self._backend.in_turn(lambda: next(reports, None)):
                yield self._reply(report)

    async def ListModels(self, _: pb.ListModelsRequest) -> pb.ListModelsResponse:
        return pb.ListModelsResponse(models=models_to_proto(self._backend.scorer.versions))

    async def ListMeasures(self, _: pb.ListMeasuresRequest) -> pb.ListMeasuresResponse:
        return pb.ListMeasuresResponse(measures=map(definition_to_proto, CATALOGUE))

    def _scorer(self) -> FamilyScorer:
        listed = request_header(FAMILIES_HEADER)
        wanted = [name.strip() for name in listed.split(",")] if listed else self._families
        return FamilyScorer(self._backend.scorer.models, [each for each in self._families if each in wanted])

    def _reply(self, report: Report) -> report_pb2.Report:
        log.info("series scored", status=report.status, slices=report.slices, models=report.models)
        reply = report_to_proto(report)
        # An uploaded file is named by its number. Any path inside a zip follows it, and is not sent back.
        if number := re.match(r"\d+", report.source or ""):
            reply.file = int(number[0])
        return reply
