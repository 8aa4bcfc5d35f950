"""The learned reconstruction behind an MR image, as a short text that differs whenever the setting does.

The text is always ours. Nothing is copied from a description, which could name a patient.
"""

from reconiq.acquisition.attributes import Attributes, image_type
from reconiq.acquisition.vendors import Vendor, vendor_of
from reconiq.acquisition.words import whole_words

_DEEP_RESOLVE = {"DRB": "Boost", "DRG": "Gain", "DRS": "Sharp"}
_GE_LEVELS = ("LOW", "MEDIUM", "HIGH")
# Canon and United Imaging have no known attribute, and the others' may have been stripped by an archive.
_NAMES = {
    Vendor.SIEMENS: {"Deep Resolve": r"deep.?resolve|dr[bgs]"},
    Vendor.GE: {"AIR Recon DL": r"air.?(recon.?)?dl|ardl"},
    Vendor.PHILIPS: {"SmartSpeed AI": r"smart.?speed.?ai|cs.?ai(?![ _-]?(no|off))"},
    Vendor.CANON: {"PIQE": r"piqe", "AiCE": r"aice"},
    Vendor.UNITED_IMAGING: {"DeepRecon": r"deep.?recon", "ACS": r"acs"},
}
_DESCRIBED = {
    vendor: {name: whole_words(rf"(?<!no[ _-])(?:{words})(?![ _-]?off)") for name, words in names.items()}
    for vendor, names in _NAMES.items()
}


def learned_method_of(tags: Attributes) -> str | None:
    """The method and its level, such as "AIR Recon DL high", or None if no header states one."""
    words = {*image_type(tags), *tags.codes("SiemensImageTypeText")}
    if parts := [name for word, name in _DEEP_RESOLVE.items() if word in words]:
        return f"Deep Resolve {' and '.join(parts)}"
    if stated := tags.codes("GELearnedStrength"):  # such as 0.75\High
        if level := next((word for word in stated if word in _GE_LEVELS), None):
            return f"AIR Recon DL {level.lower()}"
        if tags.positive("GELearnedStrength"):
            return "AIR Recon DL"
    if "AI" in (tags.code("PhilipsLearnedMethod") or "").upper().split("_"):  # such as CS_SENSE_AI
        return "SmartSpeed AI"
    vendor, description = vendor_of(tags.text("Manufacturer")), tags.text("SeriesDescription") or ""
    names = _DESCRIBED[vendor] if vendor else {}
    return next((name for name, pattern in names.items() if pattern.search(description)), None)
