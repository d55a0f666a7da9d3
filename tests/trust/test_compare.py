import json
import shutil
from math import comb

import numpy as np
import pytest

import cnnspec
from cnnspec.cli.main import main
from cnnspec.inference.paired_test import holm, paired_p
from tests.training.running import blobs


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A good run and a poor one, on data that is then moved."""
    root = tmp_path_factory.mktemp("compared")
    np.savez(root / "data.npz", **dict(zip("xy", blobs(400, classes=6), strict=True)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CNNSPEC_CACHE", str(root / "cache"))
        cnnspec.train("dense classes softmax", root / "data.npz", epochs=4, out=root / "good")
        poor = "dense 1; dense classes softmax; train { optimizer sgd; folds 2 }"
        cnnspec.train(poor, root / "data.npz", epochs=1, seed=1, out=root / "poor")
    (root / "data.npz").rename(root / "moved.npz")
    return root


def changed(runs, to, change):
    shutil.copytree(runs / "poor", to)
    np.save(to / "test_results.npy", change(np.load(to / "test_results.npy")))
    return to


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (5, 0), (3, 12), (40, 40), (61, 40)])
def test_unrelated_samples_get_mcnemars_exact_test(wins, losses):
    gaps = np.array([1.0] * wins + [-1.0] * losses + [0.0] * 9)
    tail = sum(comb(wins + losses, k) for k in range(min(wins, losses) + 1)) / 2 ** (wins + losses)
    assert paired_p(gaps, np.arange(len(gaps))) == pytest.approx(min(1, 2 * tail))


def test_a_group_counts_once_and_many_pairs_are_allowed_for():
    assert paired_p(np.ones(30), np.arange(30) // 10) == 0.25
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_folders_alone_are_enough(runs, capsys):
    words = ["compare", str(runs / "poor"), str(runs / "good")]
    assert main([*words, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    (gap,) = found["gaps"]
    assert gap["significant"] and gap["better"].endswith("good")
    assert all(run["score"] == pytest.approx(run["test_score"]) for run in found["runs"])
    assert found["settings"]["epochs"] == ["1", "4"] and "data" not in found["settings"]
    assert found["spec_lines"] == [[], ["- dense 1"]]
    assert main(words) == 0
    shown = capsys.readouterr().out
    assert all(words in shown for words in ("more than noise", "(2 folds)", "seed-to-seed"))


def test_a_run_ties_with_itself(runs):
    gaps = cnnspec.compare([runs / "good", runs / "good", runs / "poor"]).gaps
    assert [gap.significant for gap in gaps] == [False, True, True]
    assert gaps[1].p_adjusted == pytest.approx(3 * gaps[1].p)


def test_only_shared_samples_count_in_any_order_and_in_their_groups(runs, tmp_path):
    def in_two_groups(results):
        results["group"] = np.arange(len(results)) % 2
        return results[:9:-1]

    whole = cnnspec.compare(runs / "good", runs / "poor")
    found = cnnspec.compare(runs / "good", changed(runs, tmp_path / "a", in_two_groups))
    assert (found.samples, found.groups) == (whole.samples - 10, 2) and "in common" in found.notes[0]
    assert not found.gaps[0].significant
    with pytest.raises(cnnspec.DataError, match="no test sample in common"):
        cnnspec.compare(runs / "good", changed(runs, tmp_path / "b", lambda results: results[:0]))
    with pytest.raises(cnnspec.RunError, match="damaged"):
        cnnspec.compare(runs / "good", changed(runs, tmp_path / "c", lambda results: results["key"]))


def test_a_run_without_results_is_scored_again_on_what_it_has_not_seen(runs, tmp_path):
    older = shutil.copytree(runs / "poor", tmp_path / "older", ignore=shutil.ignore_patterns("*.npy"))
    with pytest.raises(cnnspec.DataError, match="needs `--data`"):
        cnnspec.compare(runs / "good", older)
    kept = cnnspec.compare(runs / "good", runs / "poor")
    given = cnnspec.compare(runs / "good", older, data=runs / "moved.npz")
    spec = older / "spec.cnn"
    spec.write_text(spec.read_text().replace("data.npz", "moved.npz"))
    for again in (given, cnnspec.compare(runs / "good", older)):
        assert (again.samples, again.gaps[0].p) == (kept.samples, kept.gaps[0].p)


def test_one_run_is_too_few(runs):
    with pytest.raises(cnnspec.UsageError, match="two or more"):
        cnnspec.compare(runs / "good")
