"""The Python package: switching on and off, options, and hosts that cannot take the plug-in."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tensorflow.python.eager import context

import observe
import spotweld
from spotweld import _library


def chain(x):
    return tf.tanh(x * 2.0 + 1.0)


def engine_runs(call, *args):
    before = spotweld.stats()["runs"]
    call(*args)
    return spotweld.stats()["runs"] - before


def test_a_function_that_already_ran_follows_each_switch(sw):
    fn, x = tf.function(chain), tf.ones(8)
    for _ in range(2):
        sw.disable()
        assert engine_runs(fn, x) == 0
        sw.enable(min_nodes=1)
        assert engine_runs(fn, x) == 1
        sw.enable(min_nodes=4)
        assert engine_runs(fn, x) == 0


def test_other_threads_follow_a_switch(sw):
    fn, x = tf.function(chain), tf.ones(8)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(engine_runs, fn, x).result() == 1
        sw.disable()
        assert thread.submit(engine_runs, fn, x).result() == 0
        sw.enable(min_nodes=1)
        assert thread.submit(engine_runs, fn, x).result() == 1


def test_returning_to_earlier_options_compiles_nothing(sw):
    fn, x = tf.function(chain), tf.ones(8)
    fn(x)
    before = sw.stats()["compilations"]
    sw.disable()
    sw.enable(min_nodes=1, strict=True)
    assert engine_runs(fn, x) == 1
    assert sw.stats()["compilations"] == before


def test_grapplers_algebra_is_off_only_while_enabled(sw):
    fn, x = tf.function(lambda x: (x + 1e10) - 1e10), tf.ones(8)
    settings = context.context().config
    sw.enable(min_nodes=100)
    assert observe.run(fn, x).left == {"AddV2", "Sub"}
    sw.disable()
    assert observe.run(fn, x).left != {"AddV2", "Sub"}
    assert context.context().config == settings


def test_a_call_that_is_not_inlined_follows_too(sw):
    inner = tf.function(lambda x: (x + 1e10) - 1e10, experimental_attributes={"_noinline": True})
    fn, x = tf.function(lambda x: inner(x)), tf.ones(8)
    assert_allclose(fn(x), 0.0)
    assert engine_runs(fn, x) == 1
    sw.disable()
    assert engine_runs(fn, x) == 0


def test_excluded_ops_stay_in_tensorflow(sw):
    sw.enable(min_nodes=1, exclude_ops=["AddV2", "Cos"])
    run = observe.run(tf.function(chain), tf.ones(8))
    assert (run.clusters, run.left) == (2, {"AddV2"})


def test_an_argument_overrides_the_environment(sw, monkeypatch):
    fn, x = tf.function(chain), tf.ones(8)
    monkeypatch.setenv("SPOTWELD_MIN_NODES", "1")
    monkeypatch.setenv("SPOTWELD_EXCLUDE_OPS", "Tanh,Mul")
    sw.enable()
    assert observe.run(fn, x).left == {"Tanh", "Mul"}
    sw.enable(exclude_ops="Mul")
    assert observe.run(fn, x).left == {"Mul"}
    sw.enable(exclude_ops=None)
    assert observe.run(fn, x).left == set()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levle": 2}, "levle.*level.*atomic_updates"),
        ({"levle": None}, "levle"),
        ({"level": 7}, "level.*7.*0.*3"),
        ({"level": 1.5}, "level"),
        ({"min_nodes": 0}, "min_nodes"),
        ({"strict": "perhaps"}, "strict.*true or false"),
        ({"isa": "z80"}, "z80.*avx2"),
        ({"skip_passes": ["none_such"]}, "none_such.*fold"),
        ({"exclude_ops": "Matmul"}, "Matmul.*MatMul"),
        ({"dump_dir": "a\0b"}, "dump_dir"),
        ({"dump_dir": False}, "dump_dir.*path"),
        ({"dump_dir": f"{__file__}/below"}, "dump_dir.*can be written"),
        ({"trace_file": f"{__file__}.missing/trace.json"}, "trace_file.*can be written"),
        ({"trace_file": "."}, "trace_file.*can be written"),
    ],
)
def test_a_wrong_option_is_refused_and_changes_nothing(sw, options, message):
    with pytest.raises(ValueError, match=message):
        sw.enable(**{"min_nodes": 100, **options})
    assert engine_runs(tf.function(chain), tf.ones(8)) == 1
    sw.disable()
    with pytest.raises(ValueError, match=message):
        sw.config_proto(**{"min_nodes": 1, **options})
    assert engine_runs(tf.function(chain), tf.ones(8)) == 0


@pytest.mark.parametrize("name", ["SPOTWELD_LEVEL", "SPOTWELD_LEVLE"])
def test_a_wrong_environment_variable_is_refused(monkeypatch, name):
    monkeypatch.setenv(name, "high")
    with pytest.raises(ValueError, match=r"(?i)level"):
        spotweld.enable()


def test_config_proto_keeps_the_users_settings(sw):
    given = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=3)
    config = sw.npu_config_proto(given, level=2)
    rewrites = config.graph_options.rewrite_options
    assert (config.inter_op_parallelism_threads, rewrites.remapping) == (3, rewrites.OFF)
    assert given == tf.compat.v1.ConfigProto(inter_op_parallelism_threads=3)
    with pytest.raises(TypeError, match="ConfigProto"):
        sw.config_proto({"level": 2})


def test_a_collected_function_frees_its_code(sw):
    context.context().clear_kernel_cache()
    fn, before = tf.function(chain), sw.stats()["graphs_live"]
    fn(tf.ones(8))
    assert sw.stats()["graphs_live"] == before + 1
    context.context().clear_kernel_cache()
    assert sw.stats()["graphs_live"] == before


def test_importing_does_not_import_tensorflow(python):
    source = """
        import sys, spotweld
        spotweld.disable()
        print(spotweld.stats()["runs"], spotweld.__version__, "tensorflow" in sys.modules)
    """
    assert python(source).stdout.split() == ["0", spotweld.__version__, "False"]


@pytest.mark.skipif(not shutil.which("nm"), reason="needs binutils")
def test_only_the_entry_points_are_exported():
    listing = subprocess.check_output(["nm", "-D", "--defined-only", _library.PATH], text=True)
    names = {line.split()[-1] for line in listing.splitlines()}
    assert {n for n in names if not n.startswith("sw_")} == {"TF_InitGraph", "TF_InitKernel"}


def test_the_module_runs_a_script_under_its_own_settings(python):
    source = """
        import os, sys
        assert "tensorflow" not in sys.modules
        import tensorflow as tf, spotweld
        tf.config.threading.set_intra_op_parallelism_threads(5)
        fn = tf.function(lambda x: tf.tanh(x @ x))
        tf.abs(tf.ones([512, 512]))
        threads = len(os.listdir("/proc/self/task"))
        fn(tf.ones([512, 512]))
        threads = len(os.listdir("/proc/self/task")) - threads
        print(__name__, *sys.argv[1:], spotweld.stats()["runs"], threads)
        sys.exit(3)
    """
    done = python(source, flags=["-m", "spotweld"], arguments=["--help", "--", "b"], status=3)
    assert done.stdout.split() == ["__main__", "--help", "--", "b", "1", "4"]


def test_the_module_runs_a_script_that_enables_spotweld_itself(python):
    source = """
        import spotweld
        spotweld.enable(min_nodes=1)
        import tensorflow as tf
        print(tf.function(tf.square)(tf.constant(3)).numpy(), spotweld.stats()["runs"])
    """
    assert python(source, flags=["-m", "spotweld"]).stdout.split() == ["9", "1"]


def test_the_module_refuses_a_wrong_option(python):
    done = python("", flags=["-m", "spotweld"], status=2, SPOTWELD_LEVEL="9")
    assert "level" in done.stderr


def test_an_unsupported_version_gives_one_warning(monkeypatch):
    monkeypatch.setattr(tf, "__version__", "2.15.1")
    with pytest.warns(spotweld.SpotweldWarning, match=r"2\.16.*2\.15\.1") as caught:
        spotweld.enable(min_nodes=1)
        spotweld.enable(min_nodes=1)
    assert len(caught) == 1
    assert engine_runs(tf.function(chain), tf.ones(8)) == 0


def test_another_cpu_plug_in_gives_one_warning(python, tmp_path):
    rival = shutil.copy(_library.PATH, tmp_path / "librival.so")
    source = f"""
        import tensorflow as tf, spotweld
        from tensorflow.python.framework import load_library
        load_library.load_pluggable_device_library("{rival}")
        spotweld.enable(min_nodes=1)
        spotweld.enable(min_nodes=1)
        y = tf.function(lambda x: x * x + 1.0)(tf.constant(3.0))
        print(y.numpy(), spotweld.stats()["runs"])
    """
    done = python(source)
    assert done.stdout.split() == ["10.0", "0"]
    assert done.stderr.count("another graph plug-in for the CPU") == 1
    assert "librival.so" in done.stderr


def test_only_the_listed_names_are_public():
    public = {name for name in vars(spotweld) if not name.startswith("_")}
    assert public - {"ops", "onnx_backend"} == set(spotweld.__all__) - {"__version__"}
    with pytest.raises(ValueError, match=r"unknown option '_speed'.*threads.*min_nodes"):
        spotweld.enable(_speed=1)
