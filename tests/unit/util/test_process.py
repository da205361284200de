from rollyard.util import process


def test_input_output_environment_and_code():
    done = process.run(
        ["sh", "-c", 'read x; echo "$x$A$HOME"; echo e >&2; exit 3'],
        seconds=60,
        stdin=b"in\n",
        env={"A": "a"},
    )
    assert done == (3, "ina\n", "e\n")


def test_a_program_is_stopped_at_its_limit():
    assert process.run(["sleep", "600"], seconds=0.1).code is None
