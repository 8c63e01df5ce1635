"""Records what TFLite's reference kernels make of random one-op models.

    python record.py cases.jsonl.gz                   # the package's own cases
    python record.py /tmp/more.jsonl.gz --count 30    # then: CASES=/tmp/more.jsonl.gz go test
    python record.py builtins.txt --builtins

It tries each op in many types and keeps what TFLite accepts.
"""

import argparse
import base64
import gzip
import json
import multiprocessing
import os
import re
import zlib
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import cases_control  # noqa: F401
import cases_layers  # noqa: F401
import cases_math  # noqa: F401
import cases_movement  # noqa: F401
import models

# The reference resolver lacks most of these. Its LOCAL_RESPONSE_NORMALIZATION leaves out a window's last entry.
ORDINARY = (
    "ELU",
    "CUMSUM",
    "RFFT2D",
    "SEGMENT_SUM",
    "ROUND",
    "CEIL",
    "HASHTABLE",
    "AudioSpectrogram",
    "Mfcc",
    "TFLite_",
    "LOCAL_",
    "STABLEHLO_",
)


def encode(array: Any) -> dict[str, Any]:
    if array.dtype.kind in "OS":
        return {"type": "string", "shape": array.shape, "text": [item.decode() for item in array.ravel()]}
    return {"type": array.dtype.name, "shape": array.shape, "data": base64.b64encode(array.tobytes()).decode()}


def run(last: models.Op) -> dict[str, Any]:
    resolvers = tf.lite.experimental.OpResolverType
    ordinary = last.ordinary or last.name.startswith(ORDINARY)
    resolver = resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES if ordinary else resolvers.BUILTIN_REF
    model, inputs = models.serialize(last)
    interpreter = tf.lite.Interpreter(model_content=model, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    runs = []
    for _ in range(last.runs):
        for details, t in zip(interpreter.get_input_details(), inputs):
            interpreter.set_tensor(details["index"], t.data)
        interpreter.invoke()
        runs.append([np.asarray(interpreter.get_tensor(d["index"])) for d in interpreter.get_output_details()])
    for t, array in zip(last.outputs, runs[0]):
        if array.dtype.name != {"string": array.dtype.name, **models.QUANTIZED}.get(t.kind, t.kind):
            raise ValueError("TFLite changed the result's type")
        t.data = array
    return {
        "model": base64.b64encode(models.serialize(last)[0]).decode(),
        "steps": int(last.ordinary),
        "inputs": [encode(t.data) for t in inputs],
        "runs": [[encode(array) for array in outputs] for outputs in runs],
    }


def record(index: int, attempt: int, seed: int) -> str:
    name, kind, make = models.CASES[index]
    label = f"{name}/{kind}/{make.__name__}{attempt}"
    models.rng.bit_generator.state = np.random.PCG64([zlib.crc32(label.encode()), seed]).state
    return json.dumps({"name": label, **run(make(name, kind))}, separators=(",", ":"))


def registered(name: str) -> bool:
    """Reports whether TFLite has a kernel for a builtin."""
    model = models.schema.ModelT()
    model.version, model.operatorCodes, model.subgraphs, model.buffers = 3, [], [], [models.schema.BufferT()]
    models.operator_table(models.Op(name, [], []), model)
    models.add_graph(model, models.Graph([], [], []))
    try:
        tf.lite.Interpreter(model_content=models.pack(model))
    except ValueError:
        return False
    return True


def workers() -> ProcessPoolExecutor:
    """Returns a process to record in, since TFLite aborts on some operands."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"), lambda: os.dup2(os.open(os.devnull, os.O_WRONLY), 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("--count", type=int, default=1, help="cases for each op and type")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a pattern for NAME/KIND")
    parser.add_argument("--refusals", action="store_true", help="say why TFLite refuses a type")
    parser.add_argument("--builtins", action="store_true", help="list the builtins that TFLite registers instead")
    args = parser.parse_args()
    if args.builtins:
        names = sorted(name for name in vars(models.schema.BuiltinOperator) if name.isupper() and name != "CUSTOM")
        Path(args.output).write_text("\n".join(filter(registered, names)) + "\n")
        return
    pool, lines = workers(), []
    for index, (name, kind, _) in enumerate(models.CASES):
        if not re.search(args.only, f"{name}/{kind}"):
            continue
        recorded: list[str] = []
        for attempt in range(3 * args.count + 5):
            try:
                recorded.append(pool.submit(record, index, attempt, args.seed).result())
            except BrokenProcessPool:
                pool, refusal = workers(), "aborts"
            except (RuntimeError, ValueError) as error:
                refusal = str(error)
            if len(recorded) == args.count or attempt > 6 and not recorded:
                break
        if not recorded and args.refusals:
            print(f"{name}/{kind}: {refusal[:150]}")
        lines += recorded
    with gzip.GzipFile(args.output, "wb", mtime=0) as out:
        out.write("\n".join(lines).encode())
    print(len(lines), "cases")


if __name__ == "__main__":
    main()
