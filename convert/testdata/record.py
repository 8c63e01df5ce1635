"""Records small models, each with TensorFlow's own answers in NAME.npz: the inputs and then the outputs of each run.

Run it in this folder, with TensorFlow 2.19.
"""

import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
rng = np.random.default_rng(0)


def uniform(*shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


def record(name, runs):
    arrays = [np.asarray(x) for run in runs for x in run]
    np.savez(name, *[x.astype("S") if x.dtype == object else x for x in arrays])


def save(name, module, signatures, runs):
    shutil.rmtree(name, ignore_errors=True)
    tf.saved_model.save(module, name, signatures)
    Path(name, "fingerprint.pb").unlink()
    main = signatures["serving_default"]
    record(name, [[*xs, *tf.nest.flatten(main(*map(tf.constant, xs)))] for xs in runs])


def stateful():
    m = tf.Module()
    m.total, m.weight = tf.Variable(uniform(3)), tf.Variable(uniform(3))

    def step(x):
        tf.debugging.assert_less(x, 10.0)
        for _ in tf.range(2):
            m.total.assign(0.5 * m.total + x * m.weight)
        return {"total": m.total + 0}

    def reset(x):
        return {"total": m.total.assign(x)}

    spec = tf.TensorSpec([3], name="x")
    signatures = {key: tf.function(f).get_concrete_function(spec) for key, f in [("serving_default", step), ("reset", reset)]}
    save("stateful", m, signatures, [[uniform(3)] for _ in range(3)])


def ordered():
    m = tf.Module()
    m.weight = tf.Variable(uniform(4, 2))

    def call(a, b):
        with tf.name_scope("hidden"):
            hidden = tf.nn.relu(tf.reshape(a, [tf.shape(a)[0], 4]) @ m.weight)
        return hidden + b

    function = tf.function(call).get_concrete_function(tf.TensorSpec([None, 2, 2], name="x2"), tf.TensorSpec([2], name="x10"))
    save("ordered", m, {"serving_default": function}, [[uniform(3, 2, 2), uniform(2)]])


def vocabulary():
    Path("words.txt").write_bytes(b"red\r\ngreen\r\nblue\r\n")
    m = tf.Module()
    m.table = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer("words.txt", tf.string, -2, tf.int64, -1), -1)
    function = tf.function(lambda words: m.table.lookup(words)).get_concrete_function(tf.TensorSpec([3], tf.string, "words"))
    save("vocabulary", m, {"serving_default": function}, [[np.array([b"blue", b"pink", b"red"], object)]])
    Path("words.txt").unlink()


def session(name, build, runs, pins=None):
    with tf.Graph().as_default(), v1.variable_scope("", use_resource=False), v1.Session() as s:
        x, y = build()
        s.run(v1.global_variables_initializer())
        if "." in name:
            frozen = v1.graph_util.convert_variables_to_constants(s, s.graph_def, [y.op.name])
            tf.io.write_graph(frozen, ".", name, as_text=name.endswith("txt"))
        else:
            shutil.rmtree(name, ignore_errors=True)
            builder = v1.saved_model.Builder(name)
            signature = v1.saved_model.predict_signature_def({"x": x}, {"y": y})
            builder.add_meta_graph_and_variables(s, ["mobile"], {"predict": signature})
            builder.save()
        record(name.split(".")[0], [[value, s.run(y, {x: value, **(pins or {})})] for value in runs])


def training_flag():
    x, training = v1.placeholder(tf.float32, [2, 3], "x"), v1.placeholder(tf.bool, [], "training")
    mean = v1.get_variable("mean", initializer=uniform(3), use_resource=True)
    table = v1.get_variable("table", [3, 130], partitioner=v1.fixed_size_partitioner(2, axis=1))
    centred = tf.cond(training, lambda: x - mean.assign(tf.reduce_mean(x, 0)), lambda: x - mean)
    return x, centred @ tf.convert_to_tensor(table)


def counter():
    x = v1.placeholder(tf.float32, [2], "x")
    return x, 2 * v1.assign_add(v1.get_variable("count", initializer=uniform(2)), x)


def scan():
    x, weight = v1.placeholder(tf.float32, [5, 1, 3], "x"), v1.get_variable("weight", [3, 3])
    return x, tf.identity(tf.scan(lambda h, row: tf.tanh(h @ weight + row), x, tf.zeros([1, 3])), "y")


def nested():
    x = v1.placeholder(tf.float32, [3], "x")

    def body(i, a):
        _, a = tf.while_loop(lambda j, _: j < i, lambda j, b: (j + 1, 0.9 * b), [0, a])
        return i + 1, tf.cond(a[0] > 0, lambda: a - x, lambda: a + 1)

    return x, tf.identity(tf.cond(x[2] > 0, lambda: tf.while_loop(lambda i, _: i < 4, body, [0, x])[1], lambda: -x), "y")


stateful()
ordered()
vocabulary()
v1.disable_control_flow_v2()
session("training_flag", training_flag, [uniform(2, 3)], {"training:0": False})
session("counter", counter, [uniform(2) for _ in range(3)])
session("scan.pb", scan, [uniform(5, 1, 3)])
session("nested.pbtxt", nested, [uniform(3) for _ in range(8)])
