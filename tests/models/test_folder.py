import pytest

from tickertide.errors import ModelError
from tickertide.models.folder import PACKAGED, open_model, writing_part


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


def test_a_folder_of_other_things_is_not_written_over(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(ModelError, match="not a model folder"), writing_part(tmp_path, "slot", None):
        pass


def test_the_packaged_model_is_whole_and_small():
    assert open_model().parts == {"slot", "tagger", "opinions"}
    assert sum(path.stat().st_size for path in PACKAGED.rglob("*")) < 25_000_000
