import pytest

from charf import CharfError
from charf.files import published, reading, writing


def test_a_failed_draft_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), published(path) as draft:
        draft.write_text("half")
        raise ZeroDivisionError
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.txt", "old")]


@pytest.mark.parametrize(("first", "second"), [(writing, writing), (writing, reading), (reading, writing)])
def test_a_writer_has_the_path_to_itself(tmp_path, first, second):
    path = tmp_path / "store"
    path.mkdir()
    with first(path), pytest.raises(CharfError, match="in use by another charf run"), second(path):
        pass
    with second(path):
        pass


def test_readers_share_a_path(tmp_path):
    path = tmp_path / "store"
    path.mkdir()
    with reading(path):
        with reading(path):
            pass
        with pytest.raises(CharfError), writing(path):
            pass


def test_a_writer_clears_the_drafts_of_a_killed_one_and_no_others(tmp_path):
    killed, unrelated = published(tmp_path / "out[1].vcf"), published(tmp_path / "out[1].vcf.gz")
    killed.__enter__().touch()
    kept = unrelated.__enter__()
    with writing(tmp_path / "out[1].vcf"):
        pass
    assert list(tmp_path.iterdir()) == [kept.parent]


def test_a_full_disk_names_the_file(tmp_path):
    with pytest.raises(OSError, match=r"No space.*out\.txt"), published(tmp_path / "out.txt"):
        raise OSError(28, "No space left on device")
