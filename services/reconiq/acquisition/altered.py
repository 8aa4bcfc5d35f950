"""The marks on images that `reconiq probe` has written, and on whatever a workstation makes of them."""

from reconiq.acquisition.attributes import Attributes, image_type

IMAGE_TYPE = "RECONIQ_PROBE"
PATIENT_ID = "RECONIQ-PROBE"  # It is followed by a number.
DESCRIPTION = "ALTERED-NOT FOR DIAGNOSIS"


def is_altered(tags: Attributes) -> bool:
    """Any one mark is enough, since a workstation rewrites the image type and a PACS may assign a patient."""
    return (
        IMAGE_TYPE in image_type(tags)
        or PATIENT_ID in (tags.text("PatientID") or "").upper()
        or DESCRIPTION in (tags.text("SeriesDescription") or "").upper()
    )
