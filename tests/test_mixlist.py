"""`modify_mixlist` moves ops between the lists, and says what is wrong with a bad one."""

import json

import pytest
import tensorflow as tf

pytestmark = pytest.mark.filterwarnings("ignore:.*will not be faster")

FINE = 1 + 2**-12  # bfloat16 rounds it to 1.
SWAP = {"black-list": {"to-add": ["MatMul"]}, "white-list": {"to-add": ["Neg", "Cholesky"]}}


@tf.function
def probe(x):
    return {
        "MatMul": x @ x,
        "Einsum": tf.einsum("ij,jk->ik", x, x),
        "Neg": -x,
        "Sum": tf.reduce_sum(x),
    }


def rounding_ops(sw, **options):
    sw.enable(precision_mode="mixed_bfloat16", min_nodes=1, strict=True, **options)
    return {op for op, y in probe(tf.fill([1, 1], FINE)).items() if abs(y.numpy()) == 1}


@pytest.mark.parametrize(
    ("mixlist", "white"),
    [
        (None, {"MatMul", "Einsum"}),
        ({}, {"MatMul", "Einsum"}),
        (SWAP, {"Einsum", "Neg"}),
        ({"white-list": {"to-remove": ("Einsum", "Neg")}}, {"MatMul"}),
        (
            {"gray-list": {"to-add": ["MatMul"]}, "black-list": {"to-remove": ["Einsum"]}},
            {"Einsum"},
        ),
        (
            {"black-list": {"to-remove": ["Sum"]}, "white-list": {"to-add": ["Sum"]}},
            {"MatMul", "Einsum", "Sum"},
        ),
    ],
)
def test_ops_move(sw, mixlist, white):
    assert rounding_ops(sw, modify_mixlist=mixlist) == white


def test_a_sum_that_is_not_black_reads_narrow_activations(sw):
    @tf.function
    def fn(x):
        h = x @ tf.eye(128) * FINE
        return tf.reduce_sum(h, 1)[0], h @ x

    for mixlist, total in [(None, 128 * FINE), ({"black-list": {"to-remove": ["Sum"]}}, 128)]:
        sw.enable(precision_mode="mixed_bfloat16", modify_mixlist=mixlist)
        assert float(fn(tf.ones([128, 128]))[0]) == total


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_reads_the_same_however_it_was_saved(sw, tmp_path, monkeypatch, encoding):
    path = tmp_path / "ops_info.json"
    path.write_bytes(json.dumps(SWAP, indent=2).replace("\n", "\r\n").encode(encoding))
    assert rounding_ops(sw, modify_mixlist=path) == {"Einsum", "Neg"}
    monkeypatch.setenv("SPOTWELD_MODIFY_MIXLIST", str(path))
    assert rounding_ops(sw) == {"Einsum", "Neg"}
    assert rounding_ops(sw, modify_mixlist=None) == {"MatMul", "Einsum"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"black-list": {"to-add": ["Matmul"]}}', "black-list, to-add: .* 'Matmul'.* 'MatMul'"),
        ('{"white-list": {"to-remove": [["Exp"]]}}', r"white-list, to-remove: .* no op \['Exp'\]"),
        ('{"white-list": {"to-add": ["EINSUM"]}}', r"no op 'EINSUM'; did you mean 'Einsum'"),
        (
            '{"white-list": {"to-add": ["Exp"]}, "black-list": {"to-add": ["Exp"]}}',
            "'Exp' is added to both white-list and black-list",
        ),
        ('{"white-list": {"to-add": ["Exp"], "to-remove": ["Exp"]}}', "'Exp' is both added and"),
        ('{"white-list": {"to-add": "Exp"}}', "white-list, to-add must be a list"),
        ('{"white-list": {"add": []}}', "key 'add': choose from to-add, to-remove"),
        ('{"whitelist": {}}', "key 'whitelist': choose from white-list"),
        ('{"white-list": {}, "white-list": {}}', "'white-list' appears twice"),
        ('["Exp"]', "must be an object"),
        ('{"white-list":\n {"to-add": [Exp]}}', "not valid JSON: .* line 2 column 14"),
        ('{"\xe9": 1}', "not valid JSON: .* can't decode"),
        (None, "cannot be read: No such file"),
    ],
)
def test_a_bad_file_is_named_with_the_entry_and_the_cause(sw, tmp_path, text, message):
    path = tmp_path / "ops_info.json"
    if text is not None:
        path.write_text(text, "latin-1")
    with pytest.raises(ValueError, match=rf"modify_mixlist, file '.*ops_info\.json': .*{message}"):
        sw.enable(modify_mixlist=path)


def test_a_list_of_ops_is_no_mix_list(sw):
    with pytest.raises(ValueError, match="choose a path, a dict or None"):
        sw.enable(modify_mixlist=["MatMul"])
