"""What the measures of two MR reconstructions come to, in a few sentences."""

from reconiq.acquisition.words import listed
from reconiq.report import Measure, Report
from reconiq.volume import Volume

_SAME_VOXEL = 0.02  # Voxels whose volumes differ by less than this share are taken to be equal.
_NOUNS = {"snr": "SNR", "f50_per_mm": "resolution", "ghosting_percent": "ghosting"}
_SETTINGS = {
    "field_strength_t": "field strength (T)",
    "coil": "coil",
    "acceleration": "acceleration",
    "acceleration_method": "acceleration method",
    "strength": "learned reconstruction",
    "averages": "averages",
    "pixel_bandwidth_hz": "pixel bandwidth (Hz)",
}


def mr_summary(a: Report, b: Report, differences: dict[str, Measure], volumes: tuple[Volume, ...]) -> str:
    """B against A: each MR measure, the artefacts that only one has, and what else could explain a gap."""
    clauses = [
        _clause(name, a.measures[name].value, differences[name]) for name in _NOUNS if name in differences
    ]
    sentences = [f"Against A, B has {listed(clauses)}." if clauses else "A and B share no physical measure."]
    kinds = {name: {each.kind for each in report.artefacts} for name, report in (("A", a), ("B", b))}
    for name, other in ("AB", "BA"):
        if only := sorted(kinds[name] - kinds[other]):
            sentences.append(f"Only {name} shows {listed(only)}.")
    ours, theirs = (volume.acquisition for volume in volumes)
    if changed := [
        f"{label} {_shown(getattr(ours, name))} against {_shown(getattr(theirs, name))}"
        for name, label in _SETTINGS.items()
        if getattr(ours, name) != getattr(theirs, name)
    ]:
        sentences.append(f"The headers of A and B differ in {'; '.join(changed)}.")
    if "snr" in differences:
        ratio = b.measures["snr"].value / a.measures["snr"].value
        first, second = map(_voxel_mm3, volumes)
        if first and second and abs(second / first - 1) > _SAME_VOXEL:
            sentences.append(
                f"B's voxel has {second / first:.2f} times the volume of A's, and at equal volume its SNR "
                f"would be {ratio * first / second:.2f} times A's."
            )
        if ours.strength != theirs.strength:
            sentences.append(
                "A learned reconstruction can raise SNR without making faint lesions easier to see."
            )
    return " ".join(sentences)


def _clause(name: str, before: float, gap: Measure) -> str:
    if gap.low <= 0 <= gap.high:
        return f"no clear difference in {_NOUNS[name]}"
    amount = f"{abs(gap.value):.2f} points" if name.endswith("_percent") else f"{abs(gap.value) / before:.0%}"
    return f"{amount} {'higher' if gap.value > 0 else 'lower'} {_NOUNS[name]}"


def _voxel_mm3(volume: Volume) -> float | None:
    """The acquired voxel's volume. It is not known for an array, which may have been interpolated."""
    pixel_mm = volume.acquisition.acquired_pixel_mm
    return pixel_mm**2 * volume.thickness_mm if pixel_mm and volume.thickness_mm else None


def _shown(value: str | float | None) -> str:
    return "none stated" if value is None else value if isinstance(value, str) else f"{value:g}"
