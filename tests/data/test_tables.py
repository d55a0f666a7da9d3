import gzip

import numpy as np
import pytest

from cnnspec.data.info import survey
from cnnspec.errors import DataError
from cnnspec.tasks.classification.labels import classes_of
from tests.data.files import contents, loaded, noise, pairs, said, write_folders, write_image

PIXELS = noise(0, (30, 36))
LABELS = [str(1 + 2 * (row % 3)) for row in range(30)]
EXPECTED = sorted(zip(LABELS, PIXELS.tolist(), strict=True))
NAMES = ",".join(f"pixel{index}" for index in range(36))
NUMBERS = ",".join(map(str, range(36)))


def write_rows(path, header, form):
    rows = [
        form.format(n=n, label=label, pixels=",".join(map(str, row)), packed=" ".join(map(str, row)))
        for n, (label, row) in enumerate(zip(LABELS, PIXELS, strict=True))
    ]
    path.write_text("\n".join(filter(None, [header, *rows])) + "\n")
    return path


@pytest.mark.parametrize(
    ("header", "form"),
    [
        (f"label,{NAMES}", "{label},{pixels}"),
        (f"{NAMES},Class", "{pixels},{label}"),
        (f"id,shape,{NAMES}", "{n},{label},{pixels}"),
        (f"ID,{NAMES},label", "{n},{pixels},{label}"),
        (f",{NUMBERS},label", "{n},{pixels},{label}"),
        (f"{NUMBERS},36", "{pixels},{label}"),
        (f"label,age,{NAMES}", "{label},4{n},{pixels}"),
        (f"My digits\n\nlabel,{NAMES},", "{label},{pixels},\n"),
        ("", "{label},{pixels}"),
        ("", "{label}.0,{pixels}"),
        ("", "{pixels},{label}"),
        ("", "{n},{label},{pixels}"),
        ("", "img{n},{pixels},{label}"),
        ("emotion,pixels", "{label},{packed}"),
        ("", '{n},"{packed}",{label}'),
    ],
)
def test_pixel_tables(tmp_path, header, form):
    dataset = loaded(write_rows(tmp_path / "a.csv", header, form))
    assert (dataset.shape, dataset.classes, dataset.train.dtype) == ((6, 6, 1), ("1", "3", "5"), np.uint8)
    assert pairs(dataset) == EXPECTED


def test_a_usage_column_gives_the_splits(tmp_path):
    lines = write_rows(tmp_path / "a.csv", "", "{label},{packed}").read_text().splitlines()
    usage = ["Training"] * 20 + ["PublicTest"] * 6 + ["PrivateTest"] * 4
    rows = map(",".join, zip(lines, usage, strict=True))
    (tmp_path / "a.csv").write_text("\n".join(["emotion, pixels, Usage", *rows]))
    dataset = loaded(tmp_path / "a.csv")
    assert (len(dataset.train), len(dataset.validation), len(dataset.test)) == (20, 6, 4)
    assert pairs(dataset) == EXPECTED


@pytest.mark.parametrize(
    ("header", "form"),
    [(NAMES, "{pixels}"), (f"id,{NAMES}", "{n},{pixels}"), ("", "{pixels}"), ("", "{n},{pixels}")],
)
def test_an_unlabelled_test_file_is_left_out(tmp_path, header, form):
    write_rows(tmp_path / "train.csv", f"label,{NAMES}", "{label},{pixels}")
    write_rows(tmp_path / "test.csv", header, form)
    write_rows(tmp_path / "sample_submission.csv", "ImageId,Label", "{n},0")
    dataset = loaded(tmp_path)
    assert pairs(dataset) == EXPECTED and "test split (30 samples) has no labels" in said(dataset)


def test_floats_with_decimal_commas_in_a_gzipped_file(tmp_path):
    rows = (";".join([label, *(f"{v / 256}".replace(".", ",") for v in row)]) for label, row in EXPECTED)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress("\r\n".join(rows).encode("utf-8-sig")))
    dataset = loaded(tmp_path / "a.csv.gz")
    assert dataset.value_scale == 1
    assert pairs(dataset) == [(label, [v / 256 for v in row]) for label, row in EXPECTED]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,2,3", "line 32 has nothing where pixel 3"),
        (f"1,{NUMBERS},7", "line 32 has 38 cells"),
        (f"1,x{NUMBERS}", "line 32 has `x0` where pixel 1"),
        (f",{NUMBERS}", "line 32 has no label"),
        (f"1,nan{NUMBERS[1:]}", "a.csv:32 has a value that is NaN"),
    ],
)
def test_a_bad_row_is_named(tmp_path, line, message):
    path = write_rows(tmp_path / "a.csv", f"label,{NAMES}", "{label},{pixels}")
    path.write_text(path.read_text() + line)
    with pytest.raises(DataError, match=message):
        loaded(path)


def test_a_label_that_could_be_at_either_end_is_not_guessed(tmp_path):
    np.savetxt(tmp_path / "a.csv", noise(1, (200, 37)) % 2, "%d", ",")
    with pytest.raises(DataError, match="first or last"):
        survey(tmp_path / "a.csv")


TEXT_LABELS = ["007", "7", "NA", "None"] * 2


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("file,label", "images/{n}.png,{label}"),
        ("\ufeffbreed;id", "{label};{n}"),
        ("id,kind", "{n},{label}"),
        ("", "{n}.png\t{label}"),
        ("", "{n}, {label}"),
        (",path,width,class", "1{n},C:\\data\\images\\{n}.PNG,8,{label}"),
        ("Labels for May,\n,\nfile,label", '"{n}.png","{label}"'),
    ],
)
@pytest.mark.parametrize("pointed_at", ["", "labels.csv"])
def test_file_tables(tmp_path, header, form, pointed_at):
    write_folders(tmp_path, "images", count=8)
    rows = [form.format(n=n, label=label) for n, label in enumerate([*TEXT_LABELS, "NA"])]
    (tmp_path / "labels.csv").write_text("\n".join([header, *rows]))
    dataset = loaded(tmp_path / pointed_at)
    assert dataset.classes == ("007", "7", "NA", "None")
    labels = {name: label for name, (label, _) in contents(dataset).items()}
    assert labels == {f"images/{n}.png": label for n, label in enumerate(TEXT_LABELS)}
    assert "1 unreadable file" in said(dataset) and "(missing; line" in said(dataset)


def test_each_table_takes_the_images_of_its_own_split(tmp_path):
    write_folders(tmp_path, "train test")
    (tmp_path / "test/3.png").unlink()
    for split in ("train", "test"):
        (tmp_path / f"{split}.csv").write_text(
            "image,cat,dog\n0,1,0\n1,0,1\n2,1,0\n3.png,0,1\n".replace("\n0,", "\n0.png,").replace(
                "\n1,", "\n1.png,"
            )
        )
    found = survey(tmp_path)
    assert classes_of(found) == ("cat", "dog") and list(found.missing) == ["3.png"]
    assert found.samples["test"].names == ["test/0.png", "test/1.png", "test/2.png"]


def test_a_table_that_is_not_about_labels_leaves_class_folders_alone(tmp_path):
    for name in ("cat/a", "cat/b", "dog/c", "dog/d"):
        write_image(tmp_path / f"{name}.png")
    (tmp_path / "credits.csv").write_text("file,author\na.png,Ann\nb.png,Bo\nc.png,Ann\nd.png,Bo\n")
    assert classes_of(survey(tmp_path)) == ("cat", "dog")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file,label\n0.png,cat\n1.png,dog\n0.png,dog", "line 4 labels .* `--task multilabel`"),
        (b"file,a,b\n0.png,x,y\n1.png,x,y\n2.png,z,w", "heading `label`"),
        (b"file,label\nx.png,cat\ny.png,dog", "none of the files"),
        (b"file,label\n0.png,caf\xe9", "not UTF-8"),
        (b"<!DOCTYPE html>\n<html>", "HTML page"),
        (b"", "is empty"),
        (b"file,label", "header but no rows"),
        (b"file,label\n0.png,cat\n1.png,Cat.", "line 3 has the label `Cat.`, and line 2 has `cat`"),
        (b"id,label,p1,p2,p3,p4\n11,0,1,2,3,4\n12,1,1,2,3,4\nTotal,1,2,4,6,8", "line 4 is a row of totals"),
    ],
)
def test_an_unusable_table_is_refused(tmp_path, content, message):
    write_folders(tmp_path, "images")
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(DataError, match=message):
        loaded(tmp_path / "a.csv")


def test_a_one_hot_class_may_be_named_like_a_group(tmp_path):
    rows = [f"{write_image(tmp_path / f'{n}.png').name},{n % 2},{1 - n % 2}" for n in range(8)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,cat,person", *rows]))
    dataset = loaded(tmp_path / "labels.csv")
    assert dataset.classes == ("cat", "person") and dataset.group is None
