"""A model folder: one subfolder a part, and `model.json` with the format version and every file's hash."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tickertide.errors import ModelError
from tickertide.extras import require

FORMAT = 1
MANIFEST = "model.json"
PACKAGED = Path(__file__).parent / "packaged"
FULL_SIZE = frozenset(("sentiment", "numerals"))


class _Manifest(msgspec.Struct):
    format: int
    files: dict[str, str] = {}


@dataclass(frozen=True)
class ModelFolder:
    """A folder whose files all match their hashes. `id` names that exact content."""

    path: Path
    id: str
    parts: frozenset[str]

    def part(self, name: str) -> Path:
        if name not in self.parts:
            raise ModelError(f"{self.path} has no {name} part: make one with `tickertide train {name}`")
        return self.path / name


def open_model(path: Path | None = None) -> ModelFolder:
    """Check a folder whole before anything is loaded from it. The default is the packaged model."""
    path = path or PACKAGED
    try:
        manifest = msgspec.json.decode((path / MANIFEST).read_bytes(), type=_Manifest)
        if manifest.format != FORMAT:
            raise ModelError(
                f"{path} is model format {manifest.format} and this tickertide reads {FORMAT}: upgrade it"
            )
        for name, digest in manifest.files.items():
            if _sha256(path / name) != digest:
                raise ModelError(f"{path / name} is damaged (its checksum differs): copy the folder again")
    except OSError as error:
        raise ModelError(f"{path} is not a whole model folder: {error.filename}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ModelError(f"{path / MANIFEST} is damaged: {error}") from None
    identity = hashlib.sha256(msgspec.json.encode(manifest, order="sorted")).hexdigest()[:12]
    parts = frozenset(name.split("/")[0] for name in manifest.files)
    if parts & FULL_SIZE:
        require("train", f"{path} holds a full-size model, which")
    return ModelFolder(path, identity, parts)


def check_destination(out: Path) -> None:
    """Refuse, before any training, a place where writing a model would destroy something else."""
    if out.exists() and not (out.is_dir() and ((out / MANIFEST).exists() or not any(out.iterdir()))):
        raise ModelError(f"{out} exists and is not a model folder: choose a new or empty folder")


@contextmanager
def writing_part(out: Path, name: str, base: ModelFolder | None) -> Iterator[Path]:
    """Yield an empty folder for one part, then make `out` that part plus the other parts of `base`."""
    check_destination(out)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".staging-") as temporary:
        staging = Path(temporary)
        (staging / name).mkdir()
        yield staging / name
        if base:
            for part in base.parts - {name}:
                shutil.copytree(base.part(part), staging / part)
        paths = sorted(path for path in staging.rglob("*") if path.is_file())
        manifest = _Manifest(FORMAT, {path.relative_to(staging).as_posix(): _sha256(path) for path in paths})
        for path in paths:  # safetensors writes files that only their owner can read
            path.chmod((staging / name).stat().st_mode & 0o666)
        for folder in list(staging.iterdir()):
            shutil.rmtree(out / folder.name, ignore_errors=True)
            folder.rename(out / folder.name)
        (out / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
