"""Writes a model folder so that, wherever it stops, the folder opens as the old model or as the new one."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from tickertide.errors import ModelError
from tickertide.models.folder import (
    FORMAT,
    MANIFEST,
    NEXT,
    TIE,
    Manifest,
    ModelFolder,
    fitted_tagger,
    is_model,
    sha256,
    tagger_id,
)
from tickertide.staging import UNFINISHED, staging_folder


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
    """Yield an empty folder for each name, then make `out` those parts plus the other parts of `base`."""
    check_destination(out)
    out.mkdir(parents=True, exist_ok=True)
    with staging_folder(out) as temporary:
        staging = Path(temporary, "model")
        for name in names:
            (staging / name).mkdir(parents=True)
        yield [staging / name for name in names]
        _complete(staging, names, base)
        _settle(out, Path(temporary, "earlier"))
        staging.rename(out / NEXT)  # from here on, the new model is in force
        _flush([out])
        _settle(out, Path(temporary, "settled"))


def _complete(staging: Path, names: Sequence[str], base: ModelFolder | None) -> None:
    """Add the other parts, the opinions' tie and the manifest."""
    if base:
        for part in base.parts.difference(names):
            _copy(base.path / part, staging / part)
    if (staging / "opinions").exists() and not (staging / TIE).exists():
        if base and "opinions" not in names:
            (staging / TIE).write_text(fitted_tagger(base.path, _hashes(base.path, "**/*")))
        else:
            (staging / TIE).write_text(tagger_id(_hashes(staging, "tagger/**/*")))
    manifest = Manifest(FORMAT, _hashes(staging, "**/*"))
    for name in manifest.files:  # safetensors writes files that only their owner can read
        (staging / name).chmod(staging.stat().st_mode & 0o666)
    (staging / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    _flush([*staging.rglob("*"), staging])


def _settle(out: Path, discarded: Path) -> None:
    """Copy the waiting model, if any, into its place. It stays whole and in force until that is done."""
    if (waiting := out / NEXT).exists():
        for old in (out / one.name for one in waiting.iterdir()):
            if old.is_dir() and not old.is_symlink():
                shutil.rmtree(old)
            old.unlink(missing_ok=True)  # a link goes, and what it points to stays
        _flush([*_copy(waiting, out), out])
        waiting.rename(discarded)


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


def _hashes(folder: Path, pattern: str) -> dict[str, str]:
    paths = sorted(path for path in folder.glob(pattern) if path.is_file())
    return {path.relative_to(folder).as_posix(): sha256(path) for path in paths}
