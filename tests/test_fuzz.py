"""A quick run of the graph fuzzer, and tests of the fuzzer itself."""

import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from fuzz.builder import Builder, Rejected
from fuzz.check import Invalid, Trial, chain_counts, difference, taken_ops
from fuzz.generate import generate
from fuzz.makers import MAKERS, WITHOUT_MAKER
from fuzz.makers.cells import OWN_CALLS
from fuzz.program import program_of
from fuzz.shrink import shrink


def expected_of(*lines, **arrays):
    [(_, expected)] = Trial(program_of(*lines, **arrays)).calls.values()
    return expected


def test_random_programs_agree_with_eager():
    command = [sys.executable, "-m", "tests.fuzz", "--seed=0", "--count=225", "--shrink=1"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-4000:]
    for schedule in chain_counts():
        assert re.search(rf" [1-9]\d* {schedule},", done.stdout), done.stdout


def test_every_row_of_the_import_table_has_a_maker_or_a_reason():
    assert taken_ops() - set(MAKERS) == set(WITHOUT_MAKER)


def test_every_maker_makes_its_op():
    def makes_it(op, seed):
        b = Builder(seed)
        with suppress(Rejected):
            MAKERS[op].make(b, op)
        return any(
            f"{OWN_CALLS.get(op, f'raw.{op}')}(" in statement.text for statement in b.statements
        )

    ops = [name for name in MAKERS if not name.islower()]
    assert not [op for op in ops if not any(makes_it(op, seed) for seed in range(50))]


def test_a_seed_always_gives_the_same_program():
    assert generate(5).script({}) == generate(5).script({}) != generate(6).script({})


def test_exact_ops_allow_no_other_bit():
    x = np.array([0.1, -0.0, np.inf, 3.3], np.float32)
    expected = expected_of("x0 * 3.0", "v0 / 7.0", x0=x)
    right = x * np.float32(3) / np.float32(7)
    assert difference(expected, [right]) is None
    for i, wrong in enumerate([np.nextafter(right[0], np.float32(1)), 0.0, 3e38, np.nan]):
        assert difference(expected, [np.where(np.arange(4) == i, np.float32(wrong), right)])


def test_inexact_ops_allow_their_error_and_no_more():
    x = np.random.default_rng(0).standard_normal((5, 37), np.float32)
    expected = expected_of("tf.exp(x0)", "tf.reduce_sum(v0, 1)", x0=x)
    right = np.exp(x.astype(np.float64)).sum(1)
    assert difference(expected, [right.astype(np.float32)]) is None
    assert difference(expected, [(right * (1 + 2e-5)).astype(np.float32)])


def test_a_jump_is_only_open_where_its_operand_could_be_on_either_side():
    x = np.array([4.0, 5.0], np.float32)
    [bounds] = expected_of("tf.exp(tf.math.log(x0)) > 4.0", x0=x)
    assert bounds.unknown().tolist() == [True, False]


def test_a_bad_index_must_raise():
    expected = expected_of("tf.gather(x0, x1)", x0=np.ones(3, np.float32), x1=np.array([3]))
    assert difference(expected, [np.ones(1, np.float32)])[0] == "missing error"


def test_shrinking_leaves_only_the_culprit_in_a_script_that_runs(python):
    def fails(program):
        with suppress(Invalid):
            return "Cumsum" in Trial(program).ops
        return False

    lines = "x0 * x1", "tf.transpose(v0)", "tf.cumsum(v1)", "v2 + 1.0", "tf.reduce_max(v3, 0)"
    x = np.random.default_rng(0).standard_normal((33, 9), np.float32)
    small = shrink(program_of(*lines, x0=x, x1=x), fails)
    [statement], [source] = small.statements, small.sources
    assert "cumsum" in statement.text and source.data[0].shape == (2, 2)
    eager, compiled = python(small.script({"min_nodes": 1})).stdout.split("spotweld")
    assert eager.split() == ["eager", *compiled.split()]


def test_a_loop_has_the_bounds_of_its_steps():
    x = np.array([0.1, -2.0], np.float32)
    lines = "x0 * x0", "v0 - 1.0", "repeat(2, BODY(c0 x0: v1), [x0], False)[0]"
    expected = expected_of(*lines, x0=x, c0=np.array(0, np.int32))
    right = (x * x - 1) ** 2 - 1
    assert difference(expected, [right]) is None
    assert difference(expected, [np.nextafter(right, np.float32(0))])


def test_shrinking_reaches_into_a_loop():
    def fails(program):
        with suppress(Invalid):
            return "Cumsum" in Trial(program).ops and "repeat" in program.statements[-1].text
        return False

    lines = "x0 * x0", "tf.cumsum(v0)", "v1 - 1.0", "repeat(2, BODY(c0 x0: v2), [x0], False)[0]"
    small = shrink(program_of(*lines, x0=np.ones(9, np.float32), c0=np.array(0, np.int32)), fails)
    inside, _ = small.statements
    assert "cumsum" in inside.text
