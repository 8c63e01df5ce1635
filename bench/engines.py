"""The three engines that run a .tflite file, behind one interface."""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import tensorflow as tf
from tensorflow.lite.tools import flatbuffer_utils

HOME = Path(os.environ["QUERN_BENCH"])
Arrays = list[np.ndarray]


class Engine(Protocol):
    def run(self, inputs: Arrays) -> Arrays: ...

    def median_ms(self, seconds: float) -> float: ...


def median_ms(invoke: Callable[[], None], seconds: float) -> float:
    invoke()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        invoke()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


class TFLite:
    """TFLite with XNNPACK, its default."""

    def __init__(self, model: Path, threads: int) -> None:
        self.interpreter = tf.lite.Interpreter(str(model), num_threads=threads)
        self.interpreter.allocate_tensors()

    def random_inputs(self) -> Arrays:
        random = np.random.default_rng(0)
        inputs = []
        for detail in self.interpreter.get_input_details():
            dtype = np.dtype(detail["dtype"])
            low, high = (-1, 1) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            inputs.append(random.uniform(low, high, detail["shape"]).astype(dtype))
        return inputs

    def run(self, inputs: Arrays) -> Arrays:
        for detail, value in zip(self.interpreter.get_input_details(), inputs, strict=True):
            self.interpreter.set_tensor(detail["index"], value)
        self.interpreter.invoke()
        return [self.interpreter.get_tensor(detail["index"]) for detail in self.interpreter.get_output_details()]

    def median_ms(self, seconds: float) -> float:
        return median_ms(self.interpreter.invoke, seconds)


class OpenVINO:
    """OpenVINO's CPU plugin through its C API: tuned for latency, in float32, with every shape fixed."""

    def __init__(self, model: Path, threads: int, like: Arrays) -> None:
        self.library = ctypes.CDLL(str(next(Path(sys.prefix, "lib").glob("libopenvino_c.so.*"))))
        self.like = like
        self.core, self.compiled, self.request = self.create("ov_core_create"), ctypes.c_void_p(), ctypes.c_void_p()
        graph, fixed = flatbuffer_utils.read_model(str(model)), HOME / "fixed.tflite"
        for subgraph in graph.subgraphs:
            for tensor in subgraph.tensors:
                tensor.shapeSignature = None
        flatbuffer_utils.write_model(graph, str(fixed))
        options = (
            f"PERFORMANCE_HINT LATENCY INFERENCE_PRECISION_HINT f32 ENABLE_CPU_PINNING NO INFERENCE_NUM_THREADS {threads}"
        )
        words = options.encode().split()
        arguments = (self.core, bytes(fixed), b"CPU", ctypes.c_size_t(len(words)), ctypes.byref(self.compiled), *words)
        self.call("ov_core_compile_model_from_file", *arguments)
        self.request = self.create("ov_compiled_model_create_infer_request", self.compiled)

    def __del__(self) -> None:
        self.library.ov_infer_request_free(self.request)
        self.library.ov_compiled_model_free(self.compiled)
        self.library.ov_core_free(self.core)

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self.library, function)(*arguments):
            raise RuntimeError(f"{function} returned {status}")

    def create(self, function: str, *arguments: object) -> ctypes.c_void_p:
        result = ctypes.c_void_p()
        self.call(function, *arguments, ctypes.byref(result))
        return result

    def memory(self, side: str, index: int) -> np.ndarray:
        tensor = self.create(f"ov_infer_request_get_{side}_tensor_by_index", self.request, ctypes.c_size_t(index))
        size = self.create("ov_tensor_get_byte_size", tensor).value or 0
        data = ctypes.cast(self.create("ov_tensor_data", tensor), ctypes.POINTER(ctypes.c_uint8))
        return np.ctypeslib.as_array(data, (size,))

    def invoke(self) -> None:
        self.call("ov_infer_request_infer", self.request)

    def run(self, inputs: Arrays) -> Arrays:
        for index, value in enumerate(inputs):
            self.memory("input", index)[:] = value.view(np.uint8).ravel()
        self.invoke()
        return [self.memory("output", i).view(y.dtype).reshape(y.shape).copy() for i, y in enumerate(self.like)]

    def median_ms(self, seconds: float) -> float:
        return median_ms(self.invoke, seconds)


class Quern:
    def __init__(self, model: Path, threads: int) -> None:
        self.arguments = [str(model), "--threads", str(threads)]

    def command(self, verb: str, *arguments: str) -> str:
        return subprocess.check_output([HOME / "quern", verb, *self.arguments, *arguments], text=True)

    def run(self, inputs: Arrays) -> Arrays:
        with tempfile.TemporaryDirectory() as scratch:
            paths = [f"{scratch}/{index}.npy" for index in range(len(inputs))]
            for path, value in zip(paths, inputs, strict=True):
                np.save(path, value)
            self.command("run", *paths, "-o", f"{scratch}/out.npz")
            with np.load(f"{scratch}/out.npz") as archive:
                return list(archive.values())

    def median_ms(self, seconds: float) -> float:
        return float(json.loads(self.command("bench", "--duration", f"{seconds}s", "--json"))["median_ms"])

    def limit_ms(self) -> float:
        """The sum of each step's least time on one core, by the machine's measured arithmetic and memory rates."""
        steps = json.loads(self.command("bench", "--duration", "0.01s", "--json", "--profile"))["steps"]
        return float(sum(step["limit_ms"] for step in steps))
