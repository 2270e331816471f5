"""A quick run of the graph fuzzer, and tests of the fuzzer itself."""

import re
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fuzz.builder import Builder, Rejected
from fuzz.campaign import Tally, search
from fuzz.check import Invalid, Trial, difference
from fuzz.engine import schedule_counts, taken_ops
from fuzz.faults import FAULTS
from fuzz.generate import generate, kind_of
from fuzz.makers import MAKERS
from fuzz.program import program_of
from fuzz.settings import Setting
from fuzz.shrink import shrink
from test_in_place import HAS_API

ROOT = Path(__file__).parents[1]
IN_PLACE = {"variable in place", "product with an update as its epilogue"}


def expected_of(*lines, options=None, **arrays):
    [call] = Trial(replace(program_of(*lines, **arrays), options=options or {})).calls
    return call.expected


def test_random_programs_agree_with_eager_and_reach_every_schedule():
    command = [sys.executable, "-m", "tests.fuzz", "--seed=0", "--count=200", "--shrink=1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-4000:]

    # Some schedules are rare, so it goes on with the kinds of program that have them.
    tally = Tally(reached=Counter(re.findall(r"^# +[1-9]\d* (.*)$", done.stdout, re.M)))
    seeds = (seed for seed in range(200, 1500) if kind_of(seed)[0])
    possible = schedule_counts().keys() - (set() if HAS_API else IN_PLACE)
    while missing := possible - tally.reached.keys():
        seed = next(seeds, None)
        assert seed, f"no graph reached {missing}"
        assert not [str(finding) for finding in search([seed], tally)]


def test_every_row_of_the_import_tables_has_a_maker():
    assert not taken_ops() - set(MAKERS)


def test_every_maker_makes_its_op():
    def makes_it(op, seed):
        b = Builder(seed)
        with suppress(Rejected, Invalid):
            MAKERS[op].make(b, op)
            texts = "".join(statement.text for statement in b.statements)
            rule = op.partition("Apply")[2]
            named = f"update({rule!r}" if rule else f"raw.{op}("
            return named in texts or op in Trial(b.finish()).ops
        return False

    ops = [name for name in MAKERS if not name.islower()]
    assert not [op for op in ops if not any(makes_it(op, seed) for seed in range(50))]


@pytest.mark.parametrize("name", FAULTS)
def test_each_planted_fault_still_applies(name):
    fault = FAULTS[name]
    assert fault.applied(ROOT) != (ROOT / fault.file).read_text()


def test_a_seed_always_gives_the_same_program():
    assert generate(5).script() == generate(5).script() != generate(6).script()


def test_mixed_precision_must_round_the_operands_of_a_product_and_no_more():
    x = np.array([[1 + 2**-9]], np.float32)
    options = {"precision_mode": "mixed_bfloat16"}
    expected = expected_of("x0 @ x0", "v0 * x0", options=options, x0=x)
    assert difference(expected, [x]) is None
    assert difference(expected, [x * x * x]) and difference(expected, [np.ones_like(x)])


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
    assert bounds.unknown.tolist() == [True, False]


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
    eager, compiled = python(small.script()).stdout.split("spotweld")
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


def test_a_scope_that_leaves_nodes_to_tensorflow_excuses_no_wrong_kernel():
    program = program_of("x0 + 1", "tf.tanh(v0)", x0=np.arange(5, dtype=np.float32))
    left = replace(program.statements[0], scopes=("without_compile_scope",))
    trial = Trial(replace(program, statements=(left, program.statements[1])))
    assert trial.check([Setting({"_wrong_op": "Tanh Cos"})]).kind == "wrong value"
