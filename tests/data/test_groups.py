"""What belongs together stays on one side of every split."""

import numpy as np
import pytest
from PIL import Image

from cnnspec.data.readers.group_column import group_column
from cnnspec.errors import DataError
from cnnspec.tasks.classification.scores import Answers
from tests.data.files import loaded, noise, said, write_folders, write_image

PATIENTS = np.repeat(np.arange(30), 4)
X = noise(0, (120, 8, 8))


def sides(dataset, owner):
    splits = (dataset.train, dataset.validation, dataset.test)
    return [{owner(split, index) for index in range(len(split))} for split in splits]


def assert_apart(dataset, owner, count):
    found = sides(dataset, owner)
    assert all(found) and sum(map(len, found)) == len(set.union(*found)) == count


def patient(split, index):
    return PATIENTS[split.positions[index]]


def test_resaved_resized_and_mirrored_copies_stay_together(tmp_path):
    for number in range(40):
        photo = Image.fromarray(noise(number, (7, 7, 3))).resize((64, 64), Image.Resampling.BICUBIC)
        (folder := tmp_path / str(number % 2)).mkdir(exist_ok=True)
        photo.save(folder / f"{number}_a.png")
        photo.resize((48, 48)).save(folder / f"{number}_b.jpg", quality=70)
        photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(folder / f"{number}_c.jpg")

    def original(split, index):
        return split.name(index).partition("_")[0]

    assert_apart(dataset := loaded(tmp_path), original, 40)
    assert "80 duplicates or near-copies" in said(dataset)
    assert sum(map(len, sides(loaded(tmp_path, group="none"), original))) > 40


@pytest.mark.parametrize("labels", [PATIENTS % 2, np.arange(120) % 4], ids=["by patient", "within patients"])
@pytest.mark.parametrize("form", ["arrays", "pixels", "files", "beside folders"])
def test_a_patient_stays_on_one_side(tmp_path, form, labels):
    source = tmp_path
    if form == "arrays":
        source = {"x": X, "y": labels, "patient_id": PATIENTS}
    elif form == "pixels":
        header = ",".join(["Patient", "label", *(f"p{n}" for n in range(64))])
        rows = np.c_[PATIENTS, labels, X.reshape(120, -1)]
        np.savetxt(tmp_path / "a.csv", rows, "%d", ",", header=header, comments="")
    else:
        for index, label in enumerate(labels):
            write_image(tmp_path / ("images" if form == "files" else str(label)) / f"{index}.png", X[index])
        cells = (f"{i}.png,P{PATIENTS[i]}" + f",{labels[i]}" * (form == "files") for i in range(120))
        header = "file,PatientID" + ",finding" * (form == "files")
        (tmp_path / "about.csv").write_text("\n".join([header, *cells]))

    def owner(split, index):
        is_file = form in ("files", "beside folders")
        return PATIENTS[int(split.name(index).split("/")[1][:-4])] if is_file else patient(split, index)

    dataset = loaded(source)
    assert_apart(dataset, owner, 30)
    assert 12 <= len(dataset.test) <= 20 and "makes 30 groups" in said(dataset)


@pytest.mark.parametrize(
    ("headings", "chosen"),
    [
        (["lesion_id", "Patient ID"], "Patient ID"),
        (["video", "age"], "video"),
        (["house_id"], "house_id"),
        (["StudyInstanceUID"], "StudyInstanceUID"),
        (["patient_age", "patient_sex", "room"], None),
    ],
)
def test_which_heading_plainly_names_groups(headings, chosen):
    columns = {key: list(map(str, PATIENTS)) for key in headings}
    assert group_column(columns, PATIENTS % 2, np.arange(len(PATIENTS)), None) == chosen


def test_a_column_that_restates_the_label_or_never_repeats_is_no_group():
    columns = {"person": list(map(str, PATIENTS)), "subject_id": list(map(str, range(120)))}
    assert group_column(columns, PATIENTS, np.arange(len(PATIENTS)), None) is None


def test_the_user_can_name_the_column_or_none():
    data = {"x": X, "y": PATIENTS % 2, "ward": PATIENTS}
    assert_apart(loaded(data, group="Ward"), patient, 30)
    assert sum(map(len, sides(loaded(data | {"patient": PATIENTS}, group="none"), patient))) > 30
    with pytest.raises(DataError, match=r"no column `floor`.*ward"):
        loaded(data, group="floor")


def test_what_the_test_split_shares_is_left_out_of_training():
    test = np.concatenate([X[:3] / 255, noise(1, (5, 8, 8)) / 255])
    data = {"x_train": X, "y_train": PATIENTS % 2, "x_test": test, "y_test": np.arange(8) % 2}
    dataset = loaded(data, validation=0)
    assert dataset.train.positions.tolist() == list(range(3, 120)) and len(dataset.test) == 8
    assert "Left out 3 train samples" in said(dataset)
    dataset = loaded(data | {"subject_train": PATIENTS, "subject_test": np.full(8, 29)}, validation=0)
    assert dataset.train.positions.tolist() == list(range(4, 116))
    with pytest.raises(DataError, match="no score would be honest"):
        loaded(((X, PATIENTS % 2), (X, PATIENTS % 2)))


def test_without_a_test_split_val_is_the_test(tmp_path):
    write_folders(tmp_path, "train/a train/b", count=10)
    dataset = loaded(write_folders(tmp_path, "val/a val/b"))
    folders = sides(dataset, lambda split, index: split.name(index).partition("/")[0])
    assert folders == [{"train"}, {"train"}, {"val"}] and len(dataset.test) == 8


def test_copies_do_not_narrow_the_interval():
    def interval(copies, groups):
        guesses = np.repeat(np.arange(30) % 3 > 0, copies).astype(int)
        ones = np.ones(len(guesses))
        return Answers(ones.astype(int), guesses, ones, ones).scores("ab", groups).interval

    assert interval(4, PATIENTS) == pytest.approx(interval(1, None))
    assert interval(4, np.arange(120)) == interval(4, None)


def test_classes_that_are_each_one_look_can_still_be_tested():
    looks = np.stack([Image.fromarray(noise(n, (6, 6))).resize((24, 24), 3) for n in range(12)]) * 0.9
    labels = np.arange(120) % 12
    dataset = loaded((looks[labels] + noise(0, (120, 24, 24)) / 99, labels))
    assert len(dataset.test) == 18 and "all samples look alike" in said(dataset)
