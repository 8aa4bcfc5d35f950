"""A model bundle: a folder of ONNX graphs and exports, described and hashed by `manifest.json`."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from reconiq.errors import InvalidBundle

FORMAT = 1
MANIFEST = "manifest.json"
CARD = "MODEL_CARD.md"
RETRAIN = (
    "train it again, or use the built-in model"  # how a sound bundle ends its reason for a missing measure
)
DEFAULT_BUNDLES = Path(__file__).parents[1] / "bundles"


@dataclass(frozen=True)
class Manifest:
    """`name` says which model this is, and is one of the bundle names in `reconiq.families`."""

    name: str
    version: str
    inputs: dict[str, Any]  # what the graphs expect; the class that loads them checks it
    training_data: list[dict[str, Any]]  # each with its name, licence and the origin of its labels
    evaluation: dict[str, Any]
    files: dict[str, str] = field(default_factory=dict)  # name to SHA-256
    format: int = FORMAT


@dataclass(frozen=True)
class Bundle:
    """A verified bundle, held in memory so that what was checked is what runs."""

    manifest: Manifest
    files: dict[str, bytes] = field(repr=False)

    @classmethod
    def open(cls, folder: Path) -> Self:
        try:
            manifest = Manifest(**json.loads((folder / MANIFEST).read_bytes()))
            if manifest.format != FORMAT:
                raise InvalidBundle(f"bundle format {manifest.format} needs a newer release of reconiq")
            files = {name: (folder / Path(name).name).read_bytes() for name in manifest.files}
        except OSError as error:
            name = Path(error.filename).name
            raise InvalidBundle(f"the bundle's {name} cannot be read: {error.strerror}") from error
        except (ValueError, TypeError) as error:
            raise InvalidBundle(f"the bundle's {MANIFEST} is malformed: {error}") from error
        for name, content in files.items():
            if hashlib.sha256(content).hexdigest() != manifest.files[name]:
                raise InvalidBundle(f"the bundle's {name} does not match the hash in its manifest")
        return cls(manifest, files)

    @classmethod
    def default(cls, name: str) -> Self:
        return cls.open(DEFAULT_BUNDLES / name)

    def file(self, name: str) -> bytes:
        if name not in self.files:
            raise InvalidBundle(f"the {self.manifest.name} bundle has no {name}")
        return self.files[name]


def write_bundle(folder: Path, manifest: Manifest, files: dict[str, bytes]) -> None:
    """Write the files, then the manifest with their hashes; an interrupted write never verifies."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in sorted(files.items())}
    (folder / MANIFEST).write_text(json.dumps(asdict(manifest) | {"files": hashes}, indent=1) + "\n")
