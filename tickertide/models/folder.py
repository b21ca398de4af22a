"""A model folder: one subfolder a part, and `model.json` with the format version and every file's hash."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tickertide.errors import ModelError
from tickertide.extras import require

FORMAT = 1
MANIFEST = "model.json"
PACKAGED = Path(__file__).parent / "packaged"
FULL_SIZE = frozenset(("sentiment", "numerals"))

TIE = "opinions/tagger.sha256"  # the tagger whose sentence vectors the groups were fitted to, if known
NEXT = ".next"  # a whole model that is being copied over the old one

# The packaged VAE's hash, and its tagger. A tie in that folder would change its id, which stored state holds.
_KNOWN_TIES = {
    "8666965bf22d160fa322582b55fd48745a75586a93a179c0d5f6fcb0e4157fc7": (
        "36327c13fdf5752f3c98ae0cf2073ba601e2b24b179f439cda49c26b8bed5105"
    )
}


class Manifest(msgspec.Struct):
    format: int
    files: dict[str, str] = {}


@dataclass(frozen=True)
class ModelFolder:
    """A folder whose files all match their hashes. `id` names that exact content."""

    path: Path
    id: str
    parts: frozenset[str]
    opinions_fit: bool = True

    def part(self, name: str) -> Path:
        if name not in self.parts:
            raise ModelError(f"{self.path} has no {name} part: make one with `tickertide train {name}`")
        if name == "opinions" and not self.opinions_fit:
            raise ModelError(
                f"{self.path}: its opinions part was fitted to another tagger: "
                "fit it again with `tickertide train opinions`, with this folder as --model"
            )
        return self.path / name


def open_model(path: Path | None = None) -> ModelFolder:
    """Check a folder whole before anything is loaded from it. The default is the packaged model."""
    path = _current(path or PACKAGED)
    try:
        manifest = msgspec.json.decode((path / MANIFEST).read_bytes(), type=Manifest)
        if manifest.format != FORMAT:
            raise ModelError(
                f"{path} is model format {manifest.format} and this tickertide reads {FORMAT}: upgrade it"
            )
        for name, digest in manifest.files.items():
            if sha256(path / name) != digest:
                raise ModelError(f"{path / name} is damaged (its checksum differs): copy the folder again")
        fit = fitted_tagger(path, manifest.files) == tagger_id(manifest.files)
    except OSError as error:
        raise ModelError(f"{path} is not a whole model folder: {error.filename}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ModelError(f"{path / MANIFEST} is damaged: {error}") from None
    identity = hashlib.sha256(msgspec.json.encode(manifest, order="sorted")).hexdigest()[:12]
    parts = frozenset(name.split("/")[0] for name in manifest.files)
    if parts & FULL_SIZE:
        require("train", f"{path} holds a full-size model, which")
    return ModelFolder(path, identity, parts, fit)


def is_model(path: Path) -> bool:
    return (_current(path) / MANIFEST).exists()


def _current(path: Path) -> Path:
    return path / NEXT if os.path.isdir(path / NEXT) else path  # noqa: PTH112, since Path's can raise


def fitted_tagger(path: Path, files: dict[str, str]) -> str:
    """The id of the tagger that a folder's opinions part fits. If nothing tells, it is the folder's own."""
    if TIE in files:
        return (path / TIE).read_text()
    return _KNOWN_TIES.get(files.get("opinions/vae.safetensors", ""), tagger_id(files))


def tagger_id(files: dict[str, str]) -> str:
    its_own = {name: digest for name, digest in files.items() if name.startswith("tagger/")}
    return hashlib.sha256(msgspec.json.encode(its_own, order="sorted")).hexdigest()


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
