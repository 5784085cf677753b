from manual import HEAVY, run_examples


def test_examples_run(run, demo_folder):
    assert run_examples(HEAVY, run, demo_folder, ["python"]) == 2
