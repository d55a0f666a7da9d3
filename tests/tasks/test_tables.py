"""Numbers and tags, as people write them."""

import numpy as np
import pytest

import cnnspec
from cnnspec.tasks.multilabel.task import _average_precision
from cnnspec.tasks.multilabel.thresholds import best_thresholds, sigmoid
from tests.tasks.made import BODY, by_number, planned, scenes, write_table

PRICES = 250_000 + 1237.5 * np.arange(30)
TAGS = [["rust"], ["scab"], ["rust", "scab"], [], ["mildew", "scab"], ["mildew"]] * 5
FLAGS = np.array([[tag in own for tag in ("mildew", "rust", "scab")] for own in TAGS])


def understood(data, spec="dense classes", **settings):
    return cnnspec.check(spec, data=data, **settings).data


@pytest.mark.parametrize(
    "written",
    [
        "{}".format,
        "{:,.2f}".format,
        "${:,.2f}".format,
        "{:.6e}".format,
        lambda price: f"{price:.1f}".replace(".", ","),
        lambda price: f"{price:_.2f} €".replace(".", ",").replace("_", "."),
        lambda price: f"{price:_.1f}".replace("_", "\xa0"),
    ],
)
@pytest.mark.parametrize("delimiter", ",;")
def test_prices_however_they_are_written(tmp_path, written, delimiter):
    plan = planned(
        "dense 1", write_table(tmp_path, ["price"], [[written(p)] for p in PRICES], delimiter=delimiter)
    )
    assert plan.task.description == "regression on price"
    np.testing.assert_array_equal(by_number(plan)[:, 0], PRICES)


@pytest.mark.parametrize(
    ("cell", "cause"), [("", "has no value"), ("n/a", "is not a number"), ("1,5", "decimal mark")]
)
def test_a_slip_among_numbers_is_named(tmp_path, cell, cause):
    rows = [[cell if number == 7 else price] for number, price in enumerate(PRICES)]
    with pytest.raises(cnnspec.DataError, match=f"line 9 .*{cause}"):
        understood(write_table(tmp_path, ["price"], rows))


@pytest.mark.parametrize(
    ("heading", "values", "spec", "task"),
    [
        ("price", range(1000, 91000, 3000), "dense classes", "regression"),
        ("label", range(1000, 91000, 3000), "dense classes", "regression"),
        ("class_id", range(1000, 91000, 3000), "dense classes", "classification"),
        ("count", [0, 1, 2] * 10, "dense classes softmax", "classification"),
        ("count", [0, 1, 2] * 10, "dense 1", "regression"),
        ("label", [0, 1] * 15, "dense 1", "classification"),
        ("age", range(20, 50), "dense classes", "regression"),
        ("age", range(20, 50), "dense classes softmax", "classification"),
        ("label", ["golden retriever", "labrador retriever", "pug"] * 10, "dense classes", "classification"),
        ("label", ["hot dog", "dog", "sea lion"] * 10, "dense classes", "classification"),
        ("label", ["Paris, France", "Lyon, France", "Rome, Italy"] * 10, "dense classes", "classification"),
        ("label", ["1 2", "2", "1", "0 1 2 5", "5", "0"] * 5, "dense classes", "multilabel"),
    ],
)
def test_the_task_follows_from_the_data_and_the_ending(tmp_path, heading, values, spec, task):
    assert understood(write_table(tmp_path, [heading], [[value] for value in values]), spec)["task"] == task


def test_several_columns_need_naming_or_a_net_with_as_many_outputs(tmp_path):
    data = write_table(tmp_path, ["x", "y"], [(number / 3, 50 - number) for number in range(30)])
    with pytest.raises(cnnspec.DataError, match=r"any of x, y could be .* `--target`"):
        understood(data)
    assert understood(data, "dense 2")["classes"] == ["x", "y"]
    for target in (["y", "x"], "y,x", "Y X"):
        assert understood(data, target=target)["classes"] == ["y", "x"]
    plan = planned('dense 1; train { target "x" }', data)
    assert plan.task.classes == ("x",) and cnnspec.parse(plan.spec_text).train.target == ("x",)
    with pytest.raises(cnnspec.DataError, match="no column `z`; it has file, x, y"):
        understood(data, target="z")


def test_targets_in_any_unit_train_alike():
    x, masks = scenes(60)
    y = np.stack([(masks == 1).mean(axis=(1, 2)), (masks == 2).mean(axis=(1, 2))], axis=1)
    plain, other = (
        cnnspec.train(f"{BODY}; dense 2", (x, own), epochs=2) for own in (y, y * [1e7, 1e-6] + [5e7, 0])
    )
    assert other.test_r2 == pytest.approx(plain.test_r2, abs=0.01)
    expected = cnnspec.predict(plain, x[:5]).values * [1e7, 1e-6] + [5e7, 0]
    assert (np.abs(cnnspec.predict(other, x[:5]).values - expected) < [1e5, 1e-8]).all()


@pytest.mark.parametrize("written", [" ".join, ",".join, ", ".join, ";".join, " | ".join, str])
def test_tags_however_they_are_separated(tmp_path, written):
    plan = planned(
        "dense classes sigmoid", write_table(tmp_path, ["labels"], [[written(own)] for own in TAGS])
    )
    assert plan.task.classes == ("mildew", "rust", "scab")
    np.testing.assert_array_equal(by_number(plan), FLAGS)


@pytest.mark.parametrize("kind", [int, float, bool])
def test_tags_as_columns(tmp_path, kind):
    plan = planned(
        "dense 3 sigmoid", write_table(tmp_path, ["mildew", "rust", "scab"], FLAGS.astype(kind).tolist())
    )
    np.testing.assert_array_equal(by_number(plan), FLAGS)


def test_a_row_for_each_tag(tmp_path):
    write_table(tmp_path, ["tag"], [[""]] * 30)
    rows = (f"images/{number}.png,{tag}\n" for number, own in enumerate(TAGS) for tag in own or [""])
    (tmp_path / "labels.csv").write_text("file,tag\n" + "".join(rows))
    np.testing.assert_array_equal(by_number(planned("dense 3 sigmoid", tmp_path)), FLAGS)


@pytest.mark.parametrize("seed", range(3))
def test_rare_tags_reach_every_split(seed):
    generator = np.random.default_rng(seed)
    tags = generator.random((200, 12)) < 0.3
    tags[:, 4:] = False
    for tag in range(4, 12):
        tags[generator.choice(100, 3 + tag % 2, replace=False), tag] = True
    dataset = planned("dense classes sigmoid", (scenes(200)[0], tags), seed=seed).dataset
    assert all(split.targets.any(axis=0).all() for split in (dataset.train, dataset.validation, dataset.test))


def test_thresholds_follow_plentiful_validation_data_but_not_one_sample():
    generator = np.random.default_rng(0)
    tags = generator.random((2000, 3)) < 0.3
    tags[1:, 2] = False
    chances = sigmoid(np.where(tags, 2, -2) + generator.normal(size=tags.shape) - [0, 2, 0])
    centred, shifted, rare = best_thresholds(chances, tags)
    assert 0.4 < centred < 0.65 and 0.08 < shifted < 0.2 and 0.1 < rare < 0.7


def test_average_precision():
    truth = np.array([True, False, True, False])
    assert _average_precision(np.array([0.9, 0.8, 0.7, 0.1]), truth) == pytest.approx((1 + 2 / 3) / 2)
    assert _average_precision(np.zeros(4), truth) == 0.5


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"label_smoothing": 0.1}, "means nothing"),
        ({"ignore": 3}, "means nothing"),
        ({"early_stop": "val_accuracy"}, "val_mae"),
    ],
)
def test_settings_of_another_task_are_refused(settings, cause):
    with pytest.raises(cnnspec.UsageError, match=cause):
        planned("dense 1", (scenes(30)[0], PRICES), **settings)
