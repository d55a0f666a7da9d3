"""Which column makes the groups, of several and under any usual heading."""

import numpy as np
import pytest

from cnnspec.data.readers.group_column import group_column
from tests.data.files import loaded, noise, write_image

ROWS = np.arange(480)
PATIENTS = ROWS // 8


def chosen(**columns):
    cells = {heading: list(map(str, values)) for heading, values in columns.items()}
    return group_column(cells, PATIENTS % 2, ROWS, None)


@pytest.mark.parametrize("other", ["group", "user", "session", "study"])
@pytest.mark.parametrize("own", ["patient_id", "mouse_id", "lesion_id", "house_id"])
@pytest.mark.parametrize("values", [ROWS % 4, PATIENTS % 3, ROWS % 25], ids=["across", "few", "many across"])
def test_an_arm_or_a_visit_does_not_displace_the_id(own, other, values):
    assert chosen(**{own: PATIENTS, other: values}) == own


@pytest.mark.parametrize(
    ("columns", "heading"),
    [
        ({"group": PATIENTS // 3, "patient_id": PATIENTS}, "group"),
        ({"group": ROWS // 2, "patient_id": PATIENTS}, "patient_id"),
        ({"group": np.where(ROWS % 8, PATIENTS // 3, ""), "patient_id": PATIENTS}, "patient_id"),
        ({"subject": ROWS % 3, "patient_id": PATIENTS}, "patient_id"),
        ({"subject": PATIENTS // 12, "session_id": PATIENTS}, "subject"),
        ({"patient": PATIENTS // 6, "slide": ROWS % 40}, "patient"),
        ({"user": PATIENTS // 6, "trial": ROWS % 40}, "user"),
        ({"user": PATIENTS, "session": ROWS % 4}, "user"),
    ],
)
def test_the_wider_column_wins_where_it_keeps_individuals_whole(columns, heading):
    assert chosen(**columns) == heading


@pytest.mark.parametrize("form", ["arrays", "pixels", "files"])
@pytest.mark.parametrize(
    "heading", ["anon_patient", "patient_hash", "source_video", "video_file", "MRN", "mouse", "file_id"]
)
def test_usual_headings_make_groups(tmp_path, heading, form):
    x, owners, source = noise(0, (60, 4, 4)), np.arange(60) // 3, tmp_path / "a.csv"
    if form == "arrays":
        source = {"x": x, "y": owners % 2, heading: owners}
    elif form == "pixels":
        header = ",".join([heading, "label", *(f"p{n}" for n in range(16))])
        np.savetxt(
            source, np.c_[owners, owners % 2, x.reshape(60, -1)], "%d", ",", header=header, comments=""
        )
    else:
        names = [write_image(tmp_path / f"{n}.png", x[n]).name for n in range(60)]
        rows = (f"{name},{owner % 2},v{owner}.mp4" for name, owner in zip(names, owners, strict=True))
        source.write_text("\n".join([f"file,label,{heading}", *rows]))
    assert loaded(source).group.lower() == heading.lower()


def test_a_mouse_stays_a_class_of_a_one_hot_table(tmp_path):
    rows = (f"{write_image(tmp_path / f'{n}.png').name},{n % 2},{1 - n % 2}" for n in range(12))
    (tmp_path / "a.csv").write_text("\n".join(["file,cat,mouse", *rows]))
    assert loaded(tmp_path / "a.csv").classes == ("cat", "mouse")
