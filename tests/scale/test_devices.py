import pytest


def losses(history):
    return [row[name] for row in history for name in ("loss", "val_loss")]


def test_three_devices_give_the_losses_of_one(in_one_process):
    one, three = in_one_process
    assert (one["devices"], three["devices"]) == (1, 3)
    assert one["history"][-1]["val_accuracy"] > 0.55  # Chance is a third.
    # Validation reads batch norm's moving statistics, and a batch of 160 needs filler on 3 devices.
    assert losses(three["history"]) == pytest.approx(losses(one["history"][:3]), rel=1e-4)


def test_the_loop_for_gpus_gives_the_same_losses(in_one_process):
    one, three = in_one_process
    assert losses(three["again"]) == pytest.approx(losses(one["history"][:1]), rel=1e-4)


def test_a_second_run_takes_both_steps_from_the_compile_cache(in_one_process):
    assert in_one_process[0]["hits"] == [0, 2]


def test_a_host_programs_settings_are_left_as_they_were(in_one_process):
    for report in in_one_process:
        assert report["changed"] == []
        assert "cache_misses" not in report["later"]


def test_the_loop_for_gpus_compiles_once_and_reuses_the_optimizers_memory(in_one_process):
    programs, weights, slots = zip(*in_one_process[1]["calls"], strict=True)
    assert set(programs) == {1}
    assert not any(weights[0]) and sum(slots[0]) >= len(weights[0])
