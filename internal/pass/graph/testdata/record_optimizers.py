"""Records what TensorFlow's in-place ops do to their variables in two steps, as optimizers.json."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

# Each op's variables and other operands in order; "grad" is a vector and the rest are scalars.
OPS = {
    "GradientDescent": ("var", "alpha delta", ""),
    "Momentum": ("var accum", "lr grad momentum", "use_nesterov"),
    "KerasMomentum": ("var accum", "lr grad momentum", "use_nesterov"),
    "Adagrad": ("var accum", "lr grad", "update_slots"),
    "AdagradV2": ("var accum", "lr epsilon grad", "update_slots"),
    "ProximalAdagrad": ("var accum", "lr l1 l2 grad", ""),
    "Adadelta": ("var accum accum_update", "lr rho epsilon grad", ""),
    "Adam": ("var m v", "beta1_power beta2_power lr beta1 beta2 epsilon grad", "use_nesterov"),
    "AdamWithAmsgrad": ("var m v vhat", "beta1_power beta2_power lr beta1 beta2 epsilon grad", ""),
    "AdaMax": ("var m v", "beta1_power lr beta1 beta2 epsilon grad", ""),
    "RMSProp": ("var ms mom", "lr rho momentum epsilon grad", ""),
    "CenteredRMSProp": ("var mg ms mom", "lr rho momentum epsilon grad", ""),
    "Ftrl": ("var accum linear", "grad lr l1 l2 lr_power", "multiply_linear_by_lr"),
    "FtrlV2": ("var accum linear", "grad lr l1 l2 l2_shrinkage lr_power", "multiply_linear_by_lr"),
}
rng = np.random.default_rng(1)


def draw(name: str) -> list[float]:
    if name in ("var", "grad", "delta", "linear"):
        return rng.uniform(-1, 1, 4).round(3).tolist()
    if name in ("mg", "m", "v", "vhat", "mom", "accum", "accum_update", "ms"):
        return (rng.uniform(0.1, 0.9, 4) + (name == "ms")).round(3).tolist()
    return [round(rng.uniform(0.1, 0.9), 3) * (-1 if name == "lr_power" else 1)]


def record(op: str, slots: str, others: str, attrs: dict[str, bool]) -> dict[str, Any]:
    start = {name: draw(name) for name in slots.split()}
    operands = {name: draw(name) for name in others.split()}
    variables = {name: tf.Variable(values) for name, values in start.items()}
    for _ in range(2):
        getattr(tf.raw_ops, op)(
            **{name: v.handle for name, v in variables.items()},
            **{name: tf.squeeze(tf.constant(values)) for name, values in operands.items()},
            **attrs,
        )
    end = [[float(f"{x:.7g}") for x in v.numpy()] for v in variables.values()]
    return {"Op": op, "Attrs": attrs, "Start": list(start.values()), "Operands": list(operands.values()), "End": end}


cases = [
    record("ResourceApply" + op, slots, others, attrs)
    for op, (slots, others, switch) in OPS.items()
    for attrs in ([{switch: False}, {switch: True}] if switch else [{}])
]
Path(__file__).with_name("optimizers.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")
state = tf.Variable([-5, 7, 11], dtype=tf.int64)
old = tf.raw_ops.RngReadAndSkip(resource=state.handle, alg=1, delta=tf.constant(2, tf.uint64))
print("RngReadAndSkip gives", old.numpy(), "and leaves", state.numpy())
