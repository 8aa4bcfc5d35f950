"""CT and MR images, which are gathered into series and scored."""

from pydicom import uid

from reconiq.errors import InvalidInput
from reconiq.fleet.exams import IMAGES
from reconiq.pacs.copies import is_sound
from reconiq.pacs.delivery import Delivery
from reconiq.pacs.handlers.base import Gateway, Handler, Ingestion, blob_of
from reconiq.reading import Blob, Routing
from reconiq.volume import Modality


class Images(Handler):
    kind = IMAGES
    sop_classes = frozenset(
        {
            uid.CTImageStorage,
            uid.EnhancedCTImageStorage,
            uid.LegacyConvertedEnhancedCTImageStorage,
            uid.MRImageStorage,
            uid.EnhancedMRImageStorage,
            uid.LegacyConvertedEnhancedMRImageStorage,
        }
    )
    modalities = frozenset(Modality)

    def receive(self, delivery: Delivery, gateway: Gateway) -> None:
        """Put the image in the spool, and then record that its series needs scoring."""
        with gateway.incoming(delivery) as (route, file):
            series, instance_uid = self.series_of(route), route.sop_instance_uid or delivery.sop_instance_uid
            if not instance_uid:
                raise InvalidInput("the image has no SOP Instance UID")
            # A second copy may be a correction, so it takes the place of the first unless it is damaged.
            if not gateway.spool.put(series.key, instance_uid, file) and is_sound(blob_of(file)):
                gateway.arrivals.image(series, delivery.sender)  # Retention now leaves the series alone.
                gateway.spool.put(series.key, instance_uid, file, replace=True)
        gateway.arrivals.image(series, delivery.sender)

    def ingest(self, route: Routing, file: Blob, ingestion: Ingestion) -> None:
        """Of two copies of an image, the sound one that was written last is scored."""
        files, instance_uid = ingestion.to_score[self.series_of(route)], route.sop_instance_uid or file.name
        if (first := files.setdefault(instance_uid, file)) is not file:
            files[instance_uid] = max(first, file, key=lambda each: (is_sound(each), each.modified_ns))
