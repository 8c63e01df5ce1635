"""Builds one-op TFLite models from random operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import flatbuffers
import numpy as np
from tensorflow.lite.python import schema_py_generated as schema

rng = np.random.default_rng(0)

# A kind is a NumPy type's name, "string", or one of these for a quantized type.
QUANTIZED = {"q4": "int8", "q8": "int8", "qu8": "uint8", "q16": "int16", "q32": "int32"}
NUMBERS = ["float32", "q8", "qu8", "q16", "int8", "uint8", "int16", "int32", "uint32", "int64", "float16", "float64"]
REALS = NUMBERS[:4]
EVERY = [*NUMBERS, "bool", "complex64", "string"]


@dataclass
class Tensor:
    kind: str
    data: Any = None
    scale: Any = None
    zero: Any = 0
    axis: int = 0
    role: str = "input"  # or "const" or "state"
    sparse: bool = False

    def const(self) -> Tensor:
        return replace(self, role="const")

    def state(self) -> Tensor:
        return replace(self, role="state", data=np.zeros_like(self.data))

    def like(self, shape: Sequence[int]) -> Tensor:
        """Returns other values with the same scale."""
        return replace(self, data=rand(self.kind, shape).data)

    def out(self) -> Tensor:
        return replace(self, data=None, role="input")


@dataclass
class Op:
    name: str
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    options: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    custom: bytes | None = None
    intermediates: Sequence[Tensor] = ()
    before: Sequence[Op] = ()
    graphs: Sequence[Graph] = ()
    runs: int = 1
    ordinary: bool = False  # whether the reference kernel is of no use


@dataclass
class Graph:
    """Ops that are joined by sharing Tensor objects."""

    inputs: Sequence[Tensor]
    ops: Sequence[Op]
    outputs: Sequence[Tensor]


def op(name: str, inputs: Sequence[Tensor | None], out: Tensor | Sequence[Tensor], options: str = "", **fields: Any) -> Op:
    return Op(name, inputs, [out] if isinstance(out, Tensor) else out, options, fields)


Maker = Callable[[str, str], Op]
CASES: list[tuple[str, str, Maker]] = []


def case(names: str, kinds: Sequence[str]) -> Callable[[Maker], Maker]:
    """Registers a function that makes a random op, for each name and kind. TFLite may refuse some."""

    def register(make: Maker) -> Maker:
        CASES.extend((name, kind, make) for name in names.split() for kind in kinds)
        return make

    return register


def pick(*choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def between(least: int, greatest: int) -> int:
    return int(rng.integers(least, greatest + 1))


def coin() -> bool:
    return bool(rng.integers(2))


def dims(least: int = 1, greatest: int = 4) -> list[int]:
    return [between(1, 4) for _ in range(between(least, greatest))]


def result(kind: str, reach: float = 4) -> Tensor:
    """Returns a type that spans about ±reach."""
    if kind not in QUANTIZED:
        return Tensor(kind)
    steps = {"q4": 8, "q16": 32768, "q32": 32768}.get(kind, 128)
    zero = {"q8": between(-40, 40), "qu8": between(90, 170)}.get(kind, 0)
    return Tensor(kind, None, np.float32(reach * rng.uniform(0.6, 1.5) / steps), zero)


def rand(kind: str, shape: Sequence[int], reach: float = 4) -> Tensor:
    t = result(kind, reach)
    if kind in QUANTIZED:
        least, greatest = {"q4": (-7, 7), "q8": (-128, 127), "qu8": (0, 255)}.get(kind, (-32768, 32767))
        data = rng.integers(least, greatest + 1, shape)
    elif kind == "string":
        data = rng.choice(np.array([b"a", b"bc", b"", b"def", b"g h"], dtype=object), shape)
    elif kind == "bool":
        data = rng.integers(0, 2, shape)
    elif "int" in kind:
        data = rng.integers(0 if kind[0] == "u" else -9, 10, shape)
    else:
        data = np.float16(rng.uniform(-reach, reach, shape))  # short, to keep the recording small
        if "complex" in kind:
            data = data + 1j * np.round(rng.uniform(-reach, reach, shape))
    return replace(t, data=np.asarray(data, dtype=object if kind == "string" else QUANTIZED.get(kind, kind)))


def smooth(kind: str, shape: Sequence[int], reach: float = 4) -> Tensor:
    """Is like rand with floats that do not tie when a dynamic-range kernel rounds them."""
    return given(kind, rng.uniform(-reach, reach, shape)) if kind == "float32" else rand(kind, shape, reach)


def given(kind: str, values: Any) -> Tensor:
    return Tensor(kind, np.asarray(values, dtype=object if kind == "string" else kind))


def ints(values: Any, kind: str = "int32") -> Tensor:
    """Returns a shape or the like, which is usually a constant."""
    t = given(kind, values)
    return t if between(0, 3) == 0 else t.const()


def weights(kind: str, shape: Sequence[int], axis: int | None = None, reach: float = 1) -> Tensor:
    t = rand(kind, shape, reach).const()
    if kind == "qu8":  # which some kernels read as symmetric int8
        t.data[t.data == 128] = 0
    if kind in ("q8", "q4"):
        t.data, t.zero = np.maximum(t.data, -127), 0
        if axis is not None:
            t.scale, t.axis = np.float32(t.scale * rng.uniform(0.5, 1, shape[axis])), axis
    return t


def sparsity(matrix: Any) -> Any:
    """Describes a matrix as compressed rows."""
    table, rows, columns = schema.SparsityParametersT(), schema.DimensionMetadataT(), schema.DimensionMetadataT()
    table.traversalOrder, table.dimMetadata, rows.denseSize = [0, 1], [rows, columns], len(matrix)
    columns.format = schema.DimensionType.SPARSE_CSR
    columns.arraySegmentsType = columns.arrayIndicesType = schema.SparseIndexVector.Int32Vector
    columns.arraySegments, columns.arrayIndices = schema.Int32VectorT(), schema.Int32VectorT()
    columns.arraySegments.values = [0, *np.cumsum((matrix != 0).sum(1)).tolist()]
    columns.arrayIndices.values = np.nonzero(matrix)[1].tolist()
    return table


def tensor_table(t: Tensor, model: Any) -> Any:
    table = schema.TensorT()
    table.name, table.hasRank, table.isVariable = f"t{len(model.subgraphs[-1].tensors)}", True, t.role == "state"
    table.type = getattr(schema.TensorType, "INT4" if t.kind == "q4" else QUANTIZED.get(t.kind, t.kind).upper())
    table.shape = [] if t.data is None else list(t.data.shape)
    if t.scale is not None:
        q = table.quantization = schema.QuantizationParametersT()
        q.scale, q.quantizedDimension = np.atleast_1d(t.scale).tolist(), t.axis
        q.zeroPoint = [int(t.zero)] * len(q.scale)
    if t.role == "const":
        data = np.frombuffer(t.data.tobytes(), np.uint8)
        if t.kind == "q4":
            nibbles = np.append(data, np.zeros(len(data) % 2, np.uint8)) & 15
            data = nibbles[::2] | nibbles[1::2] << 4
        if t.sparse:
            table.sparsity, data = sparsity(t.data), np.frombuffer(t.data[t.data != 0].tobytes(), np.uint8)
        table.buffer = len(model.buffers)
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = data
    return table


def operator_table(made: Op, model: Any) -> Any:
    code, operator = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = getattr(schema.BuiltinOperator, made.name if made.custom is None else "CUSTOM")
    code.deprecatedBuiltinCode, code.version = min(code.builtinCode, 127), 2 if made.name == "BROADCAST_TO" else 1
    if made.custom is not None:
        code.customCode, operator.customOptions = made.name, list(made.custom)
    operator.opcodeIndex = len(model.operatorCodes)
    model.operatorCodes.append(code)
    if made.options:
        name = made.options + "Options"
        options = getattr(schema, name + "T")()
        vars(options).update(made.fields)
        if hasattr(schema.BuiltinOptions, name):
            operator.builtinOptionsType, operator.builtinOptions = getattr(schema.BuiltinOptions, name), options
        else:
            operator.builtinOptions2Type, operator.builtinOptions2 = getattr(schema.BuiltinOptions2, name), options
    return operator


def add_graph(model: Any, body: Graph) -> None:
    graph = schema.SubGraphT()
    graph.tensors, graph.operators = [], []
    model.subgraphs.append(graph)
    index: dict[int, int] = {}

    def place(t: Tensor | None) -> int:
        if t is not None and id(t) not in index:
            index[id(t)] = len(graph.tensors)
            graph.tensors.append(tensor_table(t, model))
        return index.get(id(t), -1)

    graph.inputs = [place(t) for t in body.inputs]
    for made in body.ops:
        operator = operator_table(made, model)
        operator.inputs, operator.outputs = [place(t) for t in made.inputs], [place(t) for t in made.outputs]
        operator.intermediates = [place(t) for t in made.intermediates] or None
        graph.operators.append(operator)
    graph.outputs = [place(t) for t in body.outputs]


def serialize(last: Op) -> tuple[bytes, list[Tensor]]:
    """Returns a model and its inputs."""
    ops, model = [*last.before, last], schema.ModelT()
    model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [], [schema.BufferT()], []
    computed = {id(t) for made in ops for t in made.outputs}
    inputs = list({id(t): t for made in ops for t in made.inputs if t and t.role == "input" and id(t) not in computed}.values())
    for graph in [Graph(inputs, ops, last.outputs), *last.graphs]:
        add_graph(model, graph)
    return pack(model), inputs


def pack(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
