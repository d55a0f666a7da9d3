"""A file of labels is used or named, whatever its format, and nothing else passes for a label."""

import json

import numpy as np
import openpyxl
import pytest

import cnnspec
from cnnspec.data.info import survey
from cnnspec.data.stated import Stated
from cnnspec.errors import DataError
from tests.data.files import targets_of, write_folders, write_image

TREES = ("oak", "pine")
ROWS = [(f"part_{1 + i // 6}/p{i}.jpg", TREES[i % 2]) for i in range(12)]


def lines(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def put(root, files, images=ROWS):
    for name, *_ in images:
        write_image(root / name)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            book = openpyxl.Workbook()
            for title, rows in content.items():
                sheet = book.create_sheet(title)
                for row in rows:
                    sheet.append(row)
            book.save(root / name)
        else:
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def read(root, **stated):
    """For each split, each file with its label."""
    found = survey(root, stated=Stated(**stated))
    return {
        split: {part.samples.name(i): part.target_in_words(i) for i in range(len(part.samples))}
        for split, part in found.splits.items()
    }


def studio(name, label):
    result = {"type": "choices", "value": {"choices": [label]}}
    return {
        "id": 1,
        "data": {"image": f"/data/upload/1/0a1b2c3d-{name[7:]}"},
        "annotations": [{"result": [result]}],
    }


FILES = {
    "labels.csv": lines([("file", "label"), *ROWS]),
    "bäume.csv": lines([("Baumart", "Datei"), *(row[::-1] for row in ROWS)], ";"),
    "bare.tsv": lines(ROWS, "\t"),
    "list.txt": lines(ROWS, " "),
    "metadata.jsonl": "".join(json.dumps({"file_name": n, "species": k}) + "\n" for n, k in ROWS),
    "records.json": json.dumps([{"image": n, "label": k} for n, k in ROWS], indent=1),
    "by_file.json": json.dumps(dict(ROWS)),
    "by_class.json": json.dumps({k: [n for n, own in ROWS if own == k] for k in TREES}),
    "project-1.json": json.dumps([studio(*row) for row in ROWS]),
    "project-1.csv": lines(
        [
            ("annotation_id", "annotator", "choice", "created_at", "id", "image", "lead_time"),
            *(
                (i, 1, k, f"2024-01-01T10:00:{i:02}Z", i, f"/data/upload/1/0a1b2c3d-{n[7:]}", i + 0.5)
                for i, (n, k) in enumerate(ROWS)
            ),
        ]
    ),
    "sheet.xlsx": {"about": [("My trees",)], "data": [("Trees of 2024",), (), ("Photo", "Tree"), *ROWS]},
    "totals.csv": lines([("file", "label"), *ROWS, ("Total", 12)]),
    "places.csv": lines(
        [("id", "file", "lat", "lon", "kind"), *((i, n, i / 7, i / 3, k) for i, (n, k) in enumerate(ROWS))]
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_beats_folders_that_only_store(tmp_path, name):
    put(tmp_path, {name: FILES[name]})
    assert read(tmp_path) == read(tmp_path / name) == {"train": dict(ROWS)}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("metadata.csv", "file,label\npart_1/p0.jpg,chêne\n".encode("cp1252"), "UTF-8"),
        ("metadata.jsonl", '{"file_name": "part_1/p0.jpg", "label": "oak"}\n{"file_name": \n', "line 2"),
        ("labels.xlsx", b"PK\3\4 cut short", "damaged"),
        ("labels.xls", b"\xd0\xcf\x11\xe0" + bytes(40), "old Office file"),
        ("imagelabels.mat", b"MATLAB 5.0", "MATLAB"),
        ("labels.pkl", b"\x80\x04K\x01.", "pickle"),
        ("labels.csv", "file,label\nother.jpg,oak\nmore.jpg,pine\n", "none of the"),
        ("metadata.csv", "", "has no labels"),
        ("metadata.csv", lines([("file", "label"), *((name, "") for name, _ in ROWS)]), "has no labels"),
        ("labels.txt", "oak\npine\n" * 6, "names none of the images"),
        ("labels.xlsx", {"old": [("file", "label"), *ROWS], "new": [("file", "label"), *ROWS]}, "old, new"),
        (
            "about.csv",
            lines([("file", "a", "b"), *((n, k, "xyz"[i % 3]) for i, (n, k) in enumerate(ROWS))]),
            "--target",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_file_that_gives_no_labels_is_named(tmp_path, name, content, cause):
    with pytest.raises(DataError) as error:
        survey(put(tmp_path, {name: content}))
    assert name in str(error.value) and cause in str(error.value)
    assert set(read(tmp_path, labels="folders")["train"].values()) == {"part_1", "part_2"}


def test_each_split_may_have_its_own_file(tmp_path):
    put(
        tmp_path,
        {
            "train.txt": lines(ROWS[:8], " "),
            "val.txt": lines(ROWS[8:10], " "),
            "test.txt": lines(ROWS[10:], " "),
        },
    )
    assert read(tmp_path) == {
        "train": dict(ROWS[:8]),
        "validation": dict(ROWS[8:10]),
        "test": dict(ROWS[10:]),
    }


def test_hugging_faces_folders_keep_equal_names_apart(tmp_path):
    expected = {}
    for shift, split in enumerate(("train", "test")):
        rows = [(f"p{i}.jpg", TREES[(i + shift) % 2]) for i in range(6)]
        records = "".join(json.dumps({"file_name": n, "label": k}) + "\n" for n, k in rows)
        put(tmp_path / split, {"metadata.jsonl": records}, rows)
        expected[split] = {f"{split}/{n}": k for n, k in rows}
    assert read(tmp_path) == expected


def test_tiny_imagenets_validation_labels_are_read_and_its_boxes_are_not(tmp_path):
    write_folders(tmp_path, "train/n01/images train/n02/images test/images")
    rows = [(f"val_{i}.JPEG", f"n0{1 + i % 2}") for i in range(6)]
    files = {
        "val/val_annotations.txt": lines([(*row, i, 2 * i, 40 + i, 63) for i, row in enumerate(rows)], "\t"),
        "wnids.txt": "n01\nn02\n",
        "words.txt": "n01\tgoldfish, Carassius auratus\nn02\tsalamander\n",
        **{
            f"train/{k}/{k}_boxes.txt": lines([(f"{i}.png", i, 1, 50, 60 - i) for i in range(4)], "\t")
            for k in ("n01", "n02")
        },
    }
    found = read(put(tmp_path, files, [(f"val/images/{n}",) for n, _ in rows]))
    assert found["validation"] == {f"val/images/{n}": k for n, k in rows}
    assert sorted(found["train"].values()) == ["n01"] * 4 + ["n02"] * 4


def test_gtsrbs_class_is_not_one_of_its_coordinates(tmp_path):
    head = ("Width", "Height", "Roi.X1", "Roi.Y1", "Roi.X2", "Roi.Y2", "ClassId", "Path")
    splits = {
        "Train": [(f"Train/{i % 2}/{i:05}.png", str(i % 2)) for i in range(8)],
        "Test": [(f"Test/{i:05}.png", str(i // 2)) for i in range(4)],
        "Meta": [(f"Meta/{i}.png", str(i)) for i in range(2)],
    }
    for split, rows in splits.items():
        put(
            tmp_path,
            {f"{split}.csv": lines([head, *((8, 8, 1, i % 2, 6, 7, k, n) for i, (n, k) in enumerate(rows))])},
            rows,
        )
    assert read(tmp_path) == {"train": dict(splits["Train"]), "test": dict(splits["Test"])}


def test_lists_of_splits_deal_out_class_folders(tmp_path):
    write_folders(tmp_path / "images", "oak pine")
    lists = {"meta/train.txt": range(3), "meta/test.txt": [3]}
    put(
        tmp_path, {name: "".join(f"{k}/{i}\n" for k in TREES for i in own) for name, own in lists.items()}, []
    )
    assert read(tmp_path)["test"] == {f"images/{k}/3.png": k for k in TREES}
    assert list(read(tmp_path, split="none")) == ["train"]
    put(tmp_path, {"meta/test.txt": "oak/0\npine/3\n"}, [])
    with pytest.raises(DataError, match=r"oak/0\.png in both"):
        survey(tmp_path)


@pytest.mark.parametrize("classes", ["oak pine", "subs volt", "seta data", "counterparts apartb"])
def test_class_folders_stay_classes_beside_files_about_something_else(tmp_path, classes):
    write_folders(tmp_path, classes)
    names = [f"{k}/{i}.png" for k in classes.split() for i in range(4)]
    files = {
        "README.txt": "Trees\n",
        "LICENSE.txt": lines((n, "by", f"author{i}") for i, n in enumerate(names)),
        "sources.csv": lines(
            [("file", "url"), *((n, f"https://example.org/{i}") for i, n in enumerate(names))]
        ),
        "config.json": "{not JSON",
        "classes.txt": "\n".join(classes.split()),
    }
    assert read(put(tmp_path, files, [])) == {"train": {n: n.split("/")[0] for n in names}}


def test_folders_and_a_column_that_could_both_be_the_classes_are_a_choice(tmp_path):
    write_folders(tmp_path, "oak pine")
    rows = [(f"{k}/{i}.png", ("sick", "well")[i % 2]) for k in TREES for i in range(4)]
    put(tmp_path, {"survey.csv": lines([("photo", "health"), *rows])}, [])
    with pytest.raises(DataError, match=r"`--labels folders` or `--labels survey\.csv`"):
        survey(tmp_path)
    assert read(tmp_path, labels="survey.csv") == {"train": dict(rows)}
    assert set(read(tmp_path, labels="folders")["train"].values()) == set(TREES)


@pytest.mark.parametrize("heading", ["id", "patient_id", "x", "latitude"])
def test_an_id_or_a_coordinate_is_no_label_unless_it_is_named(tmp_path, heading):
    rows = [(f"images/p{i}.jpg", i) for i in range(12)]
    put(tmp_path, {"train.csv": lines([("file", heading), *rows])}, rows)
    with pytest.raises(DataError, match="--target"):
        targets_of(survey(tmp_path))
    assert read(tmp_path, target=(heading,)) == {"train": {n: str(k) for n, k in rows}}


def test_every_part_of_a_table_can_be_stated_and_is_shown(tmp_path):
    rows = [
        (ROWS[-1 - i][0], n, k, "x", ("train", "test")[i > 8], f"s{i // 3}") for i, (n, k) in enumerate(ROWS)
    ]
    put(
        tmp_path,
        {
            "a.csv": lines([("twin", "own", "tree", "label", "role", "plot"), *rows]),
            "b.csv": FILES["labels.csv"],
        },
    )
    spec = (
        "pool global avg; dense classes; train { labels a.csv; sample own; target tree; split role; group "
        "plot }"
    )
    data = cnnspec.check(spec, data=tmp_path).data
    assert [
        word in data["reading"][key]
        for key, word in [("sample", "own"), ("target", "tree"), ("split", "role")]
    ] == [True] * 3
    assert {(row["sample"], row["target"]) for row in data["rows"]} <= set(ROWS) and data["rows"]


@pytest.mark.parametrize(
    ("kind", "files"),
    [
        ("YOLO", {f"labels/p{i}.txt": "0 0.5 0.5 0.2 0.2\n" for i in range(12)}),
        ("VOC", {f"Annotations/p{i}.xml": "<annotation><bndbox></bndbox></annotation>" for i in range(12)}),
        ("COCO", {"instances.json": json.dumps({"images": [], "annotations": [{"bbox": [1, 2, 3, 4]}]})}),
        (
            "xmin",
            {
                "boxes.csv": lines(
                    [("file", "class", "xmin", "ymin", "xmax", "ymax"), *((*row, 1, 2, 3, 4) for row in ROWS)]
                )
            },
        ),
    ],
)
def test_a_detection_set_is_named(tmp_path, kind, files):
    with pytest.raises(DataError, match=f"object detection set.*{kind}"):
        survey(put(tmp_path, files))


def test_masks_beside_pictures_are_no_samples(tmp_path):
    write_folders(tmp_path, "oak pine")
    for path in list(tmp_path.glob("*/*.png")):
        write_image(path.with_stem(f"{path.stem}_mask"), np.eye(8, dtype=np.uint8) * 255)
    assert read(tmp_path) == {"train": {f"{k}/{i}.png": k for k in TREES for i in range(4)}}
