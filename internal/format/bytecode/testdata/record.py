"""Records the test artifacts with JAX. Run it in this folder; it needs jax and flatbuffers."""

from pathlib import Path

import jax
import numpy as np
from jax._src.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

with mlir.make_ir_context():
    for version in ("0.9.0", "1.0.0", "1.17.0"):
        module = ir.Module.parse(Path("program.mlir").read_text())
        Path(f"program-{version}.mlirbc").write_bytes(stablehlo.serialize_portable_artifact(module, version))

jax.config.update("jax_traceback_in_locations_limit", 0)
exported = jax.export.export(jax.jit(lambda x: x * 2))(np.zeros(3, np.float32))
Path("double.jax").write_bytes(exported.serialize())
