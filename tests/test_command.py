"""The spotweld command."""

import io
import os
import pty
import re
import shutil
import subprocess
import sysconfig

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import frozen
import spotweld
from frozen import batch, freeze, placeholder

INSTALLED = shutil.which("spotweld", path=sysconfig.get_path("scripts")) or "spotweld"
COMMAND = os.getenv("TESTED_COMMAND", INSTALLED)  # scripts/coverage has a build of its own.


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with a model and an input for it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.pb").write_bytes(freeze(frozen.classifier))
    np.save("x.npy", batch(3))
    return tmp_path


def command(line, status=0):
    done = subprocess.run(
        [COMMAND, *line.split()], capture_output=True, text=True, timeout=120, check=False
    )
    assert done.returncode == status, done.stderr
    assert not (done.stdout if status else done.stderr)
    return done.stderr if status else done.stdout


def test_help_and_version():
    assert command("--version") == f"spotweld {spotweld.__version__}\n"
    assert "--precision-mode" in command("run --help")


def save_version_2(name, x):
    with open(name, "wb") as file:
        np.lib.format.write_array(file, x, version=(2, 0))


@pytest.mark.parametrize(
    "save",
    [np.save, lambda name, x: np.save(name, np.asfortranarray(x).astype(">f4")), save_version_2],
)
def test_run(save):
    save("a=b.npy", batch(3))
    printed = command("run m.pb --input x=a=b.npy --output new/out --threads 2 --fast-math")
    assert printed == "new/out/head%2Fchances.npy: float32 [3, 64]\nnew/out/best.npy: int64 [3]\n"
    files = {"head/chances": "head%2Fchances.npy", "best": "best.npy"}
    frozen.assert_classified({k: np.load(f"new/out/{v}") for k, v in files.items()}, batch(3))


@pytest.mark.parametrize("order", "<>")
def test_every_dtype_goes_in_and_out(folder, order):
    (folder / "m.pb").write_bytes(freeze(frozen.mirrors))
    values = np.asfortranarray(np.arange(24).reshape(2, 3, 4))
    inputs = {dtype: values.astype(dtype) for dtype in frozen.DTYPES}
    for name, array in inputs.items():
        np.save(name, array.astype(array.dtype.newbyteorder(order)))
    inputs["bfloat16"] = values.astype(ml_dtypes.bfloat16).view("V2")
    np.save("bfloat16", inputs["bfloat16"])
    command("run m.pb -o . " + " ".join(f"-i {name}={name}.npy" for name in inputs))
    for name, given in inputs.items():
        assert_array_equal(np.load(f"{name}_out.npy"), given[::-1], strict=True)


def test_no_name_leads_out_of_the_folder(folder):
    names = ["../up", str(folder / "absolute"), "..%2Fup", "..", "\x1b[2J", "linked"]
    names += ["n" * 300, "n" * 301]

    def build():
        x = placeholder("x", None)
        for i in range(len(names)):
            tf.add(x, float(i), f"out{i}")

    graph = tf.compat.v1.GraphDef.FromString(freeze(build))
    for node, name in zip((node for node in graph.node if node.op.startswith("Add")), names):
        node.name = name
    (folder / "m.pb").write_bytes(graph.SerializeToString())
    np.save("x.npy", np.float32(0))
    os.mkdir("out")
    os.symlink("../elsewhere", "out/linked.npy")

    printed = command("run m.pb -i x.npy -o out")
    assert "\x1b" not in printed
    assert sorted(os.listdir()) == ["m.pb", "out", "x.npy"]
    assert sorted(np.load(path) for path in (folder / "out").iterdir()) == list(range(len(names)))


def saved(save, *arguments):
    save(data := io.BytesIO(), *arguments)
    return data.getvalue()


WHOLE = saved(np.save, batch(3))
BAD_INPUTS = {
    r"'x' must be float32 \[\?, 96\], but is float64": saved(np.save, np.zeros((1, 96))),
    r"but is float32 \[96, 3\]": saved(np.save, batch(3).T),
    r"x\.npy: it is empty": b"",
    r"x\.npy: it is not an \.npy file": b"1,2,3\n4,5,6\n",
    r"x\.npy: it seems to be an \.npz": saved(np.savez, batch(3)),
    r"x\.npy: it is cut off in its header": WHOLE[:40],
    r"x\.npy: it is cut off: float32 \[3, 96\]": WHOLE[:-1],
    r"x\.npy: its header is corrupt": WHOLE.replace(b"(3,", b"(-3"),
    r"x\.npy' has an unknown or impossible size": WHOLE.replace(
        b"96), }" + b" " * 17, b"9" * 18 + b"),  }"
    ),
    r"x\.npy: its dtype is '<U1'": saved(np.save, np.array(["a"])),
    r"x\.npy: it holds records": saved(np.save, np.zeros(1, "f4,f4")),
}


@pytest.mark.parametrize("message", BAD_INPUTS)
def test_a_bad_input_is_named(folder, message):
    (folder / "x.npy").write_bytes(BAD_INPUTS[message])
    assert re.search(message, command("run m.pb -i x=x.npy -o out", status=1))


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "name a command"),
        ("train m.pb", 2, "no command 'train'"),
        ("run", 2, "needs a model"),
        ("run m.pb x.npy -o out", 2, "'x.npy' follows it"),
        ("run m.pb -i x.npy", 2, "needs --output"),
        ("run m.pb -o", 2, "-o needs a value"),
        ("run m.pb -o out --shape x=1", 2, "does not take --shape"),
        ("run m.pb -o out --colour", 2, "--colour is unknown"),
        ("bench m.pb --thr 1", 2, "--thr is unknown"),
        ("bench m.pb --run=1", 2, "--run=1 is unknown"),
        ("bench m.pb --modify-mixlist mix.json", 2, "moves such as black"),
        ("bench m.pb --threads many", 2, "threads cannot be 'many'"),
        ("bench m.pb --shape x=1xN", 2, "NAME=1x128"),
        ("bench m.pb --runs 0", 2, "--runs cannot be '0'"),
        ("bench m.pb --shape y=1x96", 1, "no input 'y': its inputs are 'x'"),
        ("bench m.pb --shape x=1x2", 1, "'x' must be float32 [?, 96]"),
        ("bench x.npy", 1, "x.npy: it seems to be a NumPy array"),
        ("bench absent.onnx", 1, "absent.onnx: No such file"),
        ("run m.pb -o out", 1, "'x' is missing"),
        ("run m.pb -i x=absent.npy -o out", 1, "absent.npy: No such file"),
        ("run m.pb -i x.npy -o x.npy/out", 1, "x.npy/out: Not a directory"),
    ],
)
def test_failures(line, status, message):
    assert message in command(line, status)


def test_bench():
    printed = command("bench m.pb --shape x=7x96 --runs 3")
    assert "best: int64 [7]" in printed
    assert re.search(r"^runs +3$", printed, re.MULTILINE)
    assert re.search(r"^median +[0-9.]+ ms$", printed, re.MULTILINE)
    assert 0 < float(re.search(r"peak memory +(.*) MB", printed)[1]) < 50  # Not this process's.
    assert "x: float32 [1, 96]" in command("bench m.pb --seconds 0.01")


def test_explain(folder):
    printed = command("explain m.pb --shape x=7x96 --html report.html")
    for report in (printed, (folder / "report.html").read_text()):
        assert "x: float32 [7, 96]" in report
        assert "contraction" in report
        assert "matmul" in report
    assert "absent/r.html: No such file" in command("explain m.pb --html absent/r.html", status=1)
    assert "'x' must be float32" in command("explain m.pb --shape x=3", status=1)


def test_long_work_shows_progress_on_a_terminal():
    ours, theirs = pty.openpty()
    line = [COMMAND, "bench", "m.pb", "--threads=1", "--runs=1000000000"]
    with subprocess.Popen(line, stderr=theirs) as process:
        os.close(theirs)
        try:
            assert re.match(rb"\r(loading|compiling|measuring) +[0-9.]+ s", os.read(ours, 100))
        finally:
            process.kill()
            os.close(ours)
