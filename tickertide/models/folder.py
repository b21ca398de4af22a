"""A model folder: one subfolder a part, and `model.json` with the format version and every file's hash."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tickertide.errors import ModelError
from tickertide.extras import require
from tickertide.staging import UNFINISHED, staging_folder

FORMAT = 1
MANIFEST = "model.json"
PACKAGED = Path(__file__).parent / "packaged"
FULL_SIZE = frozenset(("sentiment", "numerals"))

_TIE = "opinions/tagger.sha256"  # the tagger whose sentence vectors the groups were fitted to, if known
_NEXT = ".next"  # a whole model that is being copied over the old one


class _Manifest(msgspec.Struct):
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
        manifest = msgspec.json.decode((path / MANIFEST).read_bytes(), type=_Manifest)
        if manifest.format != FORMAT:
            raise ModelError(
                f"{path} is model format {manifest.format} and this tickertide reads {FORMAT}: upgrade it"
            )
        for name, digest in manifest.files.items():
            if _sha256(path / name) != digest:
                raise ModelError(f"{path / name} is damaged (its checksum differs): copy the folder again")
        fit = _TIE not in manifest.files or (path / _TIE).read_text() == _tagger_id(manifest.files)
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


def check_destination(out: Path) -> None:
    """Refuse, before any training, a place where writing a model would destroy something else."""
    if out.exists() and not (
        out.is_dir() and (is_model(out) or all(one.name.startswith(UNFINISHED) for one in out.iterdir()))
    ):
        raise ModelError(f"{out} exists and is not a model folder: choose a new or empty folder")


@contextmanager
def writing_part(out: Path, name: str, base: ModelFolder | None) -> Iterator[Path]:
    with writing_parts(out, [name], base) as (folder,):
        yield folder


@contextmanager
def writing_parts(out: Path, names: Sequence[str], base: ModelFolder | None) -> Iterator[list[Path]]:
    """Yield an empty folder for each name, then make `out` those parts plus the other parts of `base`.

    Wherever this stops, `out` opens as the old model or as the new one. One rename decides which.
    """
    check_destination(out)
    out.mkdir(parents=True, exist_ok=True)
    with staging_folder(out) as temporary:
        staging = Path(temporary, "model")
        for name in names:
            (staging / name).mkdir(parents=True)
        yield [staging / name for name in names]
        _complete(staging, names, base)
        _settle(out, Path(temporary, "earlier"))
        staging.rename(out / _NEXT)
        _flush([out])
        _settle(out, Path(temporary, "settled"))


def _complete(staging: Path, names: Sequence[str], base: ModelFolder | None) -> None:
    """Add the other parts, the opinions' tie and the manifest."""
    if base:
        for part in base.parts.difference(names):
            _copy(base.path / part, staging / part)
    if (staging / "opinions").exists() and not (staging / _TIE).exists():
        fitted_in = base.path if base and "opinions" not in names else staging
        (staging / _TIE).write_text(_tagger_id(_hashes(fitted_in, "tagger/**/*")))
    manifest = _Manifest(FORMAT, _hashes(staging, "**/*"))
    for name in manifest.files:  # safetensors writes files that only their owner can read
        (staging / name).chmod(staging.stat().st_mode & 0o666)
    (staging / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    _flush([*staging.rglob("*"), staging])


def _settle(out: Path, discarded: Path) -> None:
    """Copy the waiting model, if any, into its place. It stays whole and in force until that is done."""
    if (waiting := out / _NEXT).exists():
        for old in (out / one.name for one in waiting.iterdir()):
            if old.is_dir() and not old.is_symlink():
                shutil.rmtree(old)
            old.unlink(missing_ok=True)  # a link goes, and what it points to stays
        _flush([*_copy(waiting, out), out])
        waiting.rename(discarded)


def _current(path: Path) -> Path:
    return path / _NEXT if os.path.isdir(path / _NEXT) else path  # noqa: PTH112, since Path's can raise


def _copy(source: Path, target: Path) -> list[Path]:
    """Unlike `copytree`, this leaves the modes behind: the packaged model may be read-only."""
    copies = {one: target / one.relative_to(source) for one in source.rglob("*") if one.is_file()}
    for one, copy in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(one, copy)
    return [*copies.values(), *{copy.parent for copy in copies.values()}]


def _flush(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(PermissionError):  # Windows opens no folder
            descriptor = os.open(path, os.O_RDWR if path.is_file() else os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _tagger_id(files: dict[str, str]) -> str:
    its_own = {name: digest for name, digest in files.items() if name.startswith("tagger/")}
    return hashlib.sha256(msgspec.json.encode(its_own, order="sorted")).hexdigest()


def _hashes(folder: Path, pattern: str) -> dict[str, str]:
    paths = sorted(path for path in folder.glob(pattern) if path.is_file())
    return {path.relative_to(folder).as_posix(): _sha256(path) for path in paths}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
