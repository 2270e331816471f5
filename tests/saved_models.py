"""Saves small models with TensorFlow, and takes their files apart and puts them together again."""

import struct

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

v1 = tf.compat.v1
INDEX = "variables/variables.index"
DATA = "variables/variables.data-00000-of-00001"


def numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def save(folder, functions, specs=None, options=None, **tracked):
    """Saves a signature for each function, all with those arguments; returns TensorFlow's own."""
    root = tf.Module()
    for name, value in tracked.items():
        setattr(root, name, value)
    specs = [tf.TensorSpec([None, 4], name="x")] if specs is None else specs
    functions = functions if isinstance(functions, dict) else {"serving_default": functions}
    traced = {
        key: tf.function(f, autograph=False).get_concrete_function(*specs)
        for key, f in functions.items()
    }
    tf.saved_model.save(root, str(folder), traced, options)
    return traced


def save_v1(folder, session, inputs, outputs, tags=("serve",), **arguments):
    builder = v1.saved_model.Builder(str(folder))
    signatures = {"predict": v1.saved_model.predict_signature_def(inputs, outputs)}
    builder.add_meta_graph_and_variables(
        session, list(tags), signatures, strip_default_attrs=True, **arguments
    )
    builder.save()


def edit(folder, change):
    """Lets `change` alter the SavedModel message."""
    path = folder / "saved_model.pb"
    message = saved_model_pb2.SavedModel.FromString(path.read_bytes())
    change(message)
    path.write_bytes(message.SerializeToString())


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def take_varints(data, at, count):
    values = []
    for _ in range(count):
        end = next(i for i in range(at, len(data)) if data[i] < 128) + 1
        values.append(sum((byte & 127) << 7 * i for i, byte in enumerate(data[at:end])))
        at = end
    return *values, at


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_index(data):
    """The entries of an index that is not compressed."""

    def entries(handle):
        offset, size, _ = take_varints(handle, 0, 2)
        block, key, at = data[offset : offset + size], b"", 0
        while at < size - 4 - 4 * int.from_bytes(block[-4:], "little"):
            shared, own, length, at = take_varints(block, at, 3)
            key = key[:shared] + block[at : at + own]
            at += own + length
            yield key, block[at - length : at]

    *_, at = take_varints(data, len(data) - 48, 2)
    return dict(entry for _, handle in entries(data[at:]) for entry in entries(handle))


def snappy(data):
    """Uses each of the format's three kinds of copy in turn, and literals of any length."""
    out, literal, at, copies = varint(len(data)), b"", 0, 0

    def spelled(text):
        if len(text) <= 60:
            return bytes([len(text) - 1 << 2]) + text if text else b""
        return bytes([61 << 2]) + struct.pack("<H", len(text) - 1) + text

    while at < len(data):
        back = at - data.rfind(data[at : at + 5], 0, at + 4)
        if back > min(at, 2047) or at + 5 > len(data):
            literal, at = literal + data[at : at + 1], at + 1
            continue
        forms = [
            bytes([back >> 8 << 5 | 1 << 2 | 1, back & 255]),
            struct.pack("<BH", 4 << 2 | 2, back),
            struct.pack("<BI", 4 << 2 | 3, back),
        ]
        out += spelled(literal) + forms[copies % 3]
        literal, at, copies = b"", at + 5, copies + 1
    return out + spelled(literal)


def block_of(pairs):
    body = b"".join(b"\0" + varint(len(k)) + varint(len(v)) + k + v for k, v in pairs)
    return body + struct.pack("<II", 0, 1)


def write_index(entries, per_block=4, pack=None):
    """`pack` compresses every block."""
    out = bytearray()

    def add_block(pairs):
        body = pack(block_of(pairs)) + b"\1" if pack else block_of(pairs) + b"\0"
        handle = varint(len(out)) + varint(len(body) - 1)
        out.extend(body + struct.pack("<I", masked_crc(body)))
        return handle

    pairs = sorted(entries.items())
    groups = [pairs[i : i + per_block] for i in range(0, len(pairs), per_block)]
    blocks = [(group[-1][0], add_block(group)) for group in groups]
    footer = add_block([]) + add_block(blocks)
    return bytes(out + footer.ljust(40, b"\0") + struct.pack("<Q", 0xDB4775248B80FB57))


def as_seeds(model):
    """The file or the folder, in the forms that tests/c/fuzz/tensorflow.c reads."""
    if model.is_file():
        forms = [[model.read_bytes()]]
    elif not (model / DATA).exists():
        forms = [[(model / "saved_model.pb").read_bytes()]]
    else:
        graph, index, data = ((model / x).read_bytes() for x in ("saved_model.pb", INDEX, DATA))
        forms = [[part, index + b"\2", data] for part in (graph, b"")]
        if index[-49 - 4] == 0:  # The last block is not compressed.
            block = block_of(read_index(index).items())
            forms += [[part, block + b"\0", data] for part in (graph, b"")]
            forms.append([b"", snappy(block) + b"\1", data])
    for files in forms:
        yield b"".join(varint(i << 3 | 2) + varint(len(x)) + x for i, x in enumerate(files, 1))
