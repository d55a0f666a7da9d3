import shutil

import pytest

from cnnspec.data.info import survey
from cnnspec.errors import DataError
from cnnspec.tasks.classification.labels import classes_of
from tests.data.files import contents, loaded, said, targets_of, write_folders, write_image

PETS = ("cat", "dog")


@pytest.mark.parametrize(
    ("folders", "classes", "counts"),
    [
        ("cat dog", PETS, [8]),
        ("a/b/cat a/b/dog", PETS, [8]),
        ("cat/images dog/images", PETS, [8]),
        ("cat/images cat/masks dog/images dog/masks", PETS, [8]),
        ("cat/tabby cat/siamese dog", PETS, [12]),
        ("cat dog pets/cat pets/dog", PETS, [8]),
        ("cat dog test", PETS, [8]),
        ("cat dog test/cat test/dog", PETS, [8, 8]),
        ("cat/train cat/test dog/train dog/test", PETS, [8, 8]),
        ("train/cat train/dog", PETS, [8]),
        ("train/cat train/dog test", PETS, [8]),
        ("train/cat train/dog test/test", PETS, [8]),
        ("train/cat train/dog test/dog", PETS, [8, 4]),
        ("train/cat/images train/dog/images val/images", PETS, [8]),
        ("Training/cat Training/dog dev/cat dev/dog Testing/Cat Testing/Dog", PETS, [8, 8, 8]),
        ("train/cat train/dog eval/cat eval/dog test/cat", PETS, [8, 8, 4]),
        ("s_train/s_train/cat s_train/s_train/dog s_test/s_test/cat s_pred/s_pred", PETS, [8, 4]),
        ("training_data/train/cat training_data/train/dog training_data/valid/cat", PETS, [8, 4]),
        ("bus train", ("bus", "train"), [8]),
        ("bus test_tube train", ("bus", "test_tube", "train"), [12]),
        ("train/bus train/train test/bus test/train", ("bus", "train"), [8, 8]),
        ("1 10 2", ("1", "2", "10"), [12]),
    ],
)
def test_splits_are_splits_and_classes_are_classes(tmp_path, folders, classes, counts):
    found = survey(write_folders(tmp_path, folders))
    assert (classes_of(found), list(found.counts.values())) == (classes, counts)
    for split, files in found.samples.items():
        for name, label in zip(files.names, targets_of(found).values[split], strict=True):
            assert classes[label] in name.lower().split("/")


def test_an_unlabelled_test_folder_is_left_out_and_said(tmp_path):
    dataset = loaded(write_folders(tmp_path, "train/cat train/dog test"))
    assert "test split (4 samples) has no labels" in said(dataset)
    assert all(name.startswith("train/") for name in contents(dataset))


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("train/cat train/dog test/cat test/dogs", "lacks: dogs"),
        ("colour/cat colour/dog grey/cat grey/dog", "either could be the classes"),
        ("train_a/cat train_a/dog train_b/cat train_b/dog", "all named as the train split"),
        ("train test", "no class folders"),
        ("cat", "one folder per class"),
        ("", "holds no data"),
    ],
)
def test_an_unclear_arrangement_is_refused(tmp_path, folders, message):
    with pytest.raises(DataError, match=message):
        classes_of(survey(write_folders(tmp_path, folders)))


def test_labels_in_file_names_get_the_cause_and_the_way_out(tmp_path):
    for name in ("cat.1", "cat.2", "dog.1", "dog.2"):
        write_image(tmp_path / "train" / f"{name}.jpg")
    write_folders(tmp_path, "test1")
    with pytest.raises(DataError, match=r"in the file names, such as cat\.1\.jpg.*one folder per class"):
        survey(tmp_path)


def test_litter_is_ignored_and_links_do_not_loop(tmp_path):
    write_folders(tmp_path, "cat dog __MACOSX/cat .ipynb_checkpoints cat/.ipynb_checkpoints")
    for name in ("cat/._a.jpg", "cat/Thumbs.db", ".DS_Store", "dog/desktop.ini"):
        (tmp_path / name).write_bytes(b"litter")
    (tmp_path / "cat" / "loop").symlink_to(tmp_path)
    dataset = loaded(tmp_path)
    assert (dataset.classes, len(contents(dataset))) == (PETS, 8)
    assert "unreadable" not in said(dataset) and "Ignored" not in said(dataset)


def test_images_are_found_whatever_their_extension(tmp_path):
    write_folders(tmp_path, "cat dog")
    for name in ("a.JPG", "b", "c.dat"):
        write_image(tmp_path / "cat" / name)
    assert len(contents(loaded(tmp_path))) == 11


def test_unreadable_files_are_counted_named_and_left_alone(tmp_path):
    write_folders(tmp_path, "cat dog")
    broken = {"empty.jpg": b"", "text.png": b"hello", "phone.HEIC": b"\0\0\0\x18ftypheic"}
    broken["cut.png"] = (tmp_path / "cat/0.png").read_bytes()[:90]
    for name, content in broken.items():
        (tmp_path / "dog" / name).write_bytes(content)
    dataset = loaded(tmp_path)
    assert len(contents(dataset)) == 8
    assert "4 unreadable files" in said(dataset) and "a HEIC file" in said(dataset)
    for name, content in broken.items():
        assert name in said(dataset) and (tmp_path / "dog" / name).read_bytes() == content


def test_a_class_with_nothing_readable_is_refused(tmp_path):
    write_folders(tmp_path, "cat dog")
    (tmp_path / "bird").mkdir()
    (tmp_path / "bird/a.heic").write_bytes(b"?")
    with pytest.raises(DataError, match=r"no training sample of bird.*a\.heic"):
        loaded(tmp_path)


def test_the_fingerprint_follows_content_and_labels_only(tmp_path):
    root = write_folders(tmp_path / "a", "cat dog")
    before = loaded(root).fingerprint
    copy = shutil.copytree(root, tmp_path / "b", copy_function=shutil.copy)
    assert loaded(copy, (4, 4, 1), seed=3).fingerprint == before
    (copy / "cat/3.png").rename(copy / "dog/-1.png")
    write_image(root / "cat/0.png", loaded(root).train.take([0])[0] // 2)
    assert len({before, loaded(copy).fingerprint, loaded(root).fingerprint}) == 3
