"""Records gelu.mlirbc with JAX. Run it in this folder."""

from pathlib import Path

import jax
import numpy as np


def gelu(x: jax.Array) -> dict[str, jax.Array]:
    return {"activation": jax.nn.gelu(x, approximate=False)}


jax.config.update("jax_traceback_in_locations_limit", 0)
exported = jax.export.export(jax.jit(gelu), platforms=("tpu", "cpu"))(np.zeros(3, np.float32))
Path("gelu.mlirbc").write_bytes(exported.mlir_module_serialized)
