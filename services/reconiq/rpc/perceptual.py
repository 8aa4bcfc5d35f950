"""The perceptual family's own calls, which score displayed images and compare two volumes."""

from collections.abc import AsyncIterator

from reconiq.errors import InvalidInput, LimitExceeded
from reconiq.perception.findings import preference
from reconiq.perception.model import bundle_name
from reconiq.reading import Limits
from reconiq.room import room_for
from reconiq.rpc.pixels import images_from_proto
from reconiq.rpc.servicers import ScoringServicer
from reconiq.rpc.uploads import VolumeUpload
from reconiq.rpc.volumes import modality_from_proto
from reconiq.v1 import services_pb2 as pb
from reconiq.v1 import volume_pb2

# The limit on a message's size does not bound the work, since a tiny image costs as much as a large one.
MAX_IMAGES = 1024


class PerceptualServicer(ScoringServicer):
    async def ScoreImages(self, request: pb.ScoreImagesRequest) -> pb.ScoreImagesResponse:
        modality = modality_from_proto(request.modality)
        if modality is None:
            raise InvalidInput("the request must state the images' modality")
        images = images_from_proto(request.images, request.rows, request.columns)
        Limits().check_shape(1, request.rows, request.columns)
        if len(images) > MAX_IMAGES:
            raise LimitExceeded(f"a request may hold {MAX_IMAGES} images, not {len(images)}")
        reference = None
        if request.HasField("reference"):
            reference, *others = images_from_proto(request.reference, request.rows, request.columns)
            if others:
                raise InvalidInput("the reference must be one image, of the same size as the others")
        model = self._backend.scorer.models.assessors["perceptual"].models[bundle_name(modality)]
        score = room_for(request.rows, request.columns)(model.score_displayed)
        scores = await self._backend.run(score, [*images], reference)
        return pb.ScoreImagesResponse(scores=scores, model_version=model.version)

    async def Compare(self, chunks: AsyncIterator[volume_pb2.VolumeChunk]) -> pb.CompareResponse:
        async with self._backend.received(VolumeUpload, chunks) as upload:
            (first, second), reference = upload.finish(2)
            model = self._backend.scorer.models.assessors["perceptual"].models[bundle_name(first.modality)]
            compare = room_for(max(first.rows, second.rows), max(first.columns, second.columns))(preference)
            probability = await self._backend.in_turn(lambda: compare(model, first, second, reference))
        return pb.CompareResponse(first_preferred=probability, model_version=model.version)
