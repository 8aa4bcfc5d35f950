"""What ties an object to its result and its study: UIDs that never change, and the patient's own tags."""

import unicodedata
import uuid
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from typing import Any

from pydicom import Dataset

from reconiq.fleet.result import Result

SERIES_NUMBER = 9900  # far past the scanner's own, so that a viewer lists it last

# The patient's and study's tags that every object must have, even if they are empty.
REQUIRED = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)
# The tags that are copied from the scored images.
COPIED = (
    "SpecificCharacterSet",
    *REQUIRED,
    "StudyInstanceUID",
    "StudyDescription",
    "IssuerOfPatientID",
    "IssuerOfPatientIDQualifiersSequence",
    "IssuerOfAccessionNumberSequence",
)
_PLAIN = str.maketrans({"′": "'", "’": "'", "×": "x", "−": "-", "–": "-", "±": "+/-", "σ": "sigma"})


def uid(*parts: object) -> str:
    """A UID that depends on these parts alone, made from a name-based UUID (DICOM PS3.5 B.2)."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, '|'.join(map(str, ('reconiq', *parts)))).int}"


def series_uid(result: Result, kind: str) -> str:
    """A later version joins the same series. Results of release 0.1.0, which have no digest, keep their UIDs."""
    return uid(kind, *([result.study_uid] if result.digest else []), result.series_uid, result.stack)


@dataclass(frozen=True)
class Edition:
    """A result as it is reported. `repeat` counts the earlier reports on its stack from the very same images."""

    result: Result
    repeat: int = 0

    def instance_uid(self, kind: str) -> str:
        """It does not depend on when the result was made, so it is the same when a restore has it made again."""
        result = self.result
        if result.digest is None:
            return uid(kind, result.series_uid, result.stack, result.version, result.scored_at.isoformat())
        tools = sorted(result.report.models.items()), sorted(result.report.methods.items())
        return uid(series_uid(result, kind), result.digest, tools, self.repeat)

    def attributes(self, kind: str, source: Dataset) -> dict[str, Any]:
        """highdicom's arguments for one of its objects, which is to be filed under the study of `source`."""
        scored_at = self.scored_at(source)
        return {
            "series_instance_uid": series_uid(self.result, kind),
            "sop_instance_uid": self.instance_uid(kind),
            "instance_number": self.result.version,
            "series_description": f"reconiq image quality {kind}",
            "manufacturer": "reconiq",
            "manufacturer_model_name": "reconiq",
            "software_versions": version("reconiq"),
            "content_date": scored_at.date(),
            "content_time": scored_at.time(),
        }

    def scored_at(self, source: Dataset) -> datetime:
        """The time in the images' zone, or else the node's. An object has one zone, for the study's time too."""
        try:
            zone = datetime.strptime(str(source.get("TimezoneOffsetFromUTC")).strip(), "%z").tzinfo
        except ValueError:
            zone = None
        return self.result.scored_at.astimezone(zone)


def file_under(dataset: Dataset, source: Dataset, edition: Edition) -> Dataset:
    """Copy the patient and study as the source spells them, right or wrong: the PACS matches on them."""
    for keyword in COPIED:
        if keyword in source:
            dataset.add(source[keyword])
    dataset.TimezoneOffsetFromUTC = f"{edition.scored_at(source):%z}"
    # No tag may hold the time of sending, because a retry would then differ under the same UID.
    dataset.pop("ContributingEquipmentSequence", None)
    dataset.InstanceCreationDate, dataset.InstanceCreationTime = dataset.ContentDate, dataset.ContentTime
    return dataset


def plain(text: str) -> str:
    """The text in ASCII, which is valid in whichever character set the study uses."""
    return unicodedata.normalize("NFKD", text.translate(_PLAIN)).encode("ascii", "ignore").decode()
