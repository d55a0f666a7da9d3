import re
from dataclasses import replace

import numpy as np
import pytest

import cnnspec
from cnnspec.compiler.check import as_spec
from cnnspec.drawing.diagram import diagram_svg
from cnnspec.report.folding import with_backbones_folded
from cnnspec.report.run_page import run_page
from cnnspec.tasks.classification.advice import advice
from cnnspec.tasks.classification.task import Classification
from cnnspec.tasks.classification.wrong_labels import doubts
from tests.report.outcomes import summary_of
from tests.training.running import blobs

PHOTOS = {"shape": (64, 64, 3), "samples": 200}


def test_flipped_labels_are_found_though_the_model_has_memorised_them(tmp_path):
    x, labels = blobs(300, (12, 12, 1))
    flipped = np.arange(0, 300, 20)
    labels[flipped] = (labels[flipped] + 1) % 3
    names = np.array(["<script>a", "b", "c"])
    spec = "conv 16 3 relu; dense 128 relu; dense classes softmax; augment { }"
    run = cnnspec.train(spec, (x, names[labels]), epochs=25, out=tmp_path)
    assert run.history[-1]["accuracy"] == 1 and run.metrics["labels_checked"] == 300
    found = {int(re.findall(r"\d+", each["path"])[-1]): each for each in run.metrics["wrong_labels"]}
    assert sorted(found) == flipped.tolist()
    assert all(each["suggested"] == names[index % 3] for index, each in found.items())
    page = (tmp_path / "report.html").read_text()
    assert "Grad-CAM" in page and 'href="#labels">probably' in page and "<script" not in page
    assert page.partition('id="labels"')[2].partition("</section>")[0].count("<img") == len(flipped)


def test_nothing_is_doubted_in_clean_data_in_noise_or_in_a_rare_class():
    x, labels = blobs(400, (600,))
    unseen = np.arange(400) % 5 == 0
    assert not doubts([x.astype("float32")], np.where(np.arange(400) == 7, 3, labels), unseen, "abcd")
    assert not doubts([x.astype("float32")], np.random.default_rng(0).permutation(labels), unseen, "abc")
    assert not doubts([np.ones((400, 3))], labels, unseen, "abc")


def test_a_backbone_is_suggested_only_for_photos_from_scratch():
    def suggests(**options):
        return "pretrained backbone" in advice(summary_of(**options)[0])[0].text

    assert suggests(**PHOTOS) and not suggests(samples=200)
    assert not suggests(**PHOTOS, spec="backbone resnet18 weights=none; dense classes")
    assert not suggests(**PHOTOS, epochs=[(1, 1, 0.1)])


def test_a_solved_head_gets_no_curves_and_no_talk_of_epochs():
    spec = "backbone resnet18 frozen weights=none; dense classes; train { optimizer ridge; epochs 1 }"
    run = summary_of(**PHOTOS, spec=spec, epochs=[(1, 0.7, 0.9)])[0]
    page = run_page(Classification(run.dataset.classes), run, "", None)
    assert "solved exactly" in page and "convnext_tiny" in page
    assert not re.search("<polyline|overfitting|longer|Double|dropout", page)


def test_a_backbone_is_a_few_boxes():
    network = cnnspec.parse(
        "input 64x64x3; backbone mobilenetv3_large tune=1\n"
        "concat { branch { pool global avg }; branch { from stride8; pool global avg } }; dense 2"
    )
    folded = with_backbones_folded(network)
    assert folded.total_params == network.total_params and len(folded.layers) == 8
    titles = re.findall(r">mobilenetv3_large (\w+)<", diagram_svg(folded))
    assert titles == ["frozen", "frozen", "tuned"]


@pytest.mark.parametrize(
    ("name", "layers", "title"),
    [
        ("net.cnn", "backbone resnet18 weights=none", "net"),
        ("photos.cnn", "backbone resnet18 weights=none", "resnet18"),
        ("photos.cnn", "conv 4 3", "A network"),
    ],
)
def test_the_title_names_the_network_and_not_the_data_twice(name, layers, title):
    run = summary_of(shape=(32, 32, 3), samples=60, spec=as_spec(f"{layers}; dense classes", name=name))[0]
    run = replace(run, dataset=replace(run.dataset, name="a/photos.zip"))
    assert f"<h1>{title} on photos.zip</h1>" in run_page(Classification(run.dataset.classes), run, "", None)
