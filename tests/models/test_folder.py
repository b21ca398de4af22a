import itertools
import json
import shutil
import subprocess
import sys

import pytest

from tickertide.errors import ModelError
from tickertide.models.folder import PACKAGED, open_model, sha256
from tickertide.models.folder_writing import writing_part
from tickertide.operators.loaded_models import Models


@pytest.fixture
def folder(tmp_path):
    with writing_part(tmp_path / "model", "slot", None) as part:
        (part / "weights").write_bytes(b"123")
    return tmp_path / "model"


def test_a_new_part_joins_the_others_and_changes_the_id(folder, tmp_path):
    base = open_model(folder)
    with writing_part(tmp_path / "next", "tagger", base) as part:
        (part / "weights").write_bytes(b"4")
    made = open_model(tmp_path / "next")
    assert made.parts == {"slot", "tagger"} and made.id != base.id
    assert (made.part("slot") / "weights").read_bytes() == b"123"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("slot/weights", b"124", "weights is damaged"),
        ("slot/weights", None, "not a whole model folder"),
        ("model.json", None, "not a whole model folder"),
        ("model.json", b"{", "model.json is damaged"),
        ("model.json", b'{"format": 2}', "format 2 and this tickertide reads 1"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused_with_its_cause(folder, name, content, cause):
    (folder / name).write_bytes(content) if content else (folder / name).unlink()
    with pytest.raises(ModelError, match=cause):
        open_model(folder)


def test_failed_training_leaves_the_folder_as_it_was(folder):
    before = open_model(folder)
    with pytest.raises(ZeroDivisionError), writing_part(folder, "slot", before) as part:
        (part / "weights").write_text(str(1 / 0))
    assert open_model(folder) == before


def test_a_part_that_links_to_another_folder_is_not_written_through(folder, tmp_path):
    (folder / "slot").rename(tmp_path / "shared")
    (folder / "slot").symlink_to(tmp_path / "shared")
    with writing_part(folder, "slot", open_model(folder)) as part:
        (part / "weights").write_bytes(b"4")
    assert (open_model(folder).part("slot") / "weights").read_bytes() == b"4"
    assert (tmp_path / "shared/weights").read_bytes() == b"123"


def test_a_folder_of_other_things_is_not_written_over(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(ModelError, match="not a model folder"), writing_part(tmp_path, "slot", None):
        pass


def test_the_packaged_model_is_whole_and_small():
    assert open_model().parts == {"slot", "tagger", "opinions"}
    assert sum(path.stat().st_size for path in PACKAGED.rglob("*")) < 25_000_000


def test_a_folder_with_no_tie_keeps_its_id_and_its_opinions():
    assert open_model().id == "7f5eb7cea102"
    assert not list(open_model().part("opinions").glob("tagger*"))


def rewrite(out, name, base, change=b""):
    with writing_part(out, name, base) as part:
        shutil.copytree(PACKAGED / name, part, dirs_exist_ok=True)
        if change:
            with (part / "pieces.model").open("ab") as file:
                file.write(change)
    return open_model(out)


def test_opinions_serve_only_the_tagger_that_they_were_fitted_to(tmp_path):
    same = rewrite(tmp_path, "tagger", open_model())
    assert Models.load(same, "cpu").id == same.id
    other = rewrite(
        tmp_path, "tagger", open_model(), b"\xc0\x0c\x01"
    )  # a field that SentencePiece passes over
    for mismatched in (other, rewrite(tmp_path, "slot", other)):
        with pytest.raises(ModelError, match=r"fitted to another tagger.*train opinions"):
            Models.load(mismatched, "cpu")
    refitted = rewrite(tmp_path, "opinions", open_model(tmp_path))
    assert Models.load(refitted, "cpu").id == refitted.id


def test_a_copy_of_the_packaged_model_with_another_tagger_is_refused_though_it_has_no_tie(tmp_path):
    copy, changed = shutil.copytree(PACKAGED, tmp_path / "copy"), "tagger/pieces.model"
    assert open_model(copy).opinions_fit
    with (copy / changed).open("ab") as file:
        file.write(b"\xc0\x0c\x01")
    manifest = json.loads((copy / "model.json").read_text())
    manifest["files"][changed] = sha256(copy / changed)
    (copy / "model.json").write_text(json.dumps(manifest))
    for mismatched in (open_model(copy), rewrite(tmp_path / "next", "slot", open_model(copy))):
        with pytest.raises(ModelError, match=r"fitted to another tagger.*train opinions"):
            Models.load(mismatched, "cpu")


# Writes the part "slot", and dies with no cleaning up before its n-th use of the file system.
DYING = """
import itertools, os, sys
from pathlib import Path
from tickertide.models.folder import open_model
from tickertide.models.folder_writing import writing_part
for line in sys.stdin:
    n, out = line.rstrip().split(" ", 1)
    base, calls = open_model(Path(out)) if os.path.exists(out) else None, itertools.count()
    if not os.fork():
        watched = ("open", "os.", "shutil.")
        sys.addaudithook(lambda event, _: event.startswith(watched) and next(calls) == int(n) and os._exit(9))
        with writing_part(Path(out), "slot", base) as part:
            (part / "weights").write_bytes(b"new")
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.mark.parametrize("fresh", [False, True])
def test_a_write_killed_at_any_step_leaves_a_whole_model_and_the_next_write_tidies_up(
    folder, tmp_path, fresh
):
    seen = []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", DYING], **pipes) as writer:
        for step in itertools.count():
            out = tmp_path / str(step)
            if not fresh:
                shutil.copytree(folder, out)
            print(step, out, file=writer.stdin, flush=True)
            status = int(writer.stdout.readline())
            try:
                left = open_model(out)
                seen.append((left.part("slot") / "weights").read_bytes())
            except ModelError:
                left = None
                seen.append(None)
            with writing_part(out, "tagger", left) as part:
                (part / "weights").touch()
            assert {one.name for one in out.iterdir()} == {"model.json", *open_model(out).parts}
            assert not left or (open_model(out).part("slot") / "weights").read_bytes() == seen[-1]
            if status != 9:
                break
    assert status == 0
    assert [one for one, _ in itertools.groupby(seen)] == [None if fresh else b"123", b"new"]
