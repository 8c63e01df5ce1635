"""Times quern beside TFLite and OpenVINO, and prints a Markdown table.

The engines take turns and each keeps its best round, so that the ratios hold on a noisy machine.
An engine whose answers are far from TFLite's is left out.
"""

import argparse
import contextlib
import math
import sys
from pathlib import Path
from statistics import geometric_mean

import models
import numpy as np
from engines import HOME, Arrays, Engine, OpenVINO, Quern, TFLite


def agrees(got: Arrays, want: Arrays) -> bool:
    """A loose test, since two right int8 engines drift apart over a deep model."""
    pairs = zip(got, want, strict=True)
    return all(np.linalg.norm(a.astype(float) - b) <= 0.25 * np.linalg.norm(b.astype(float)) for a, b in pairs)


def race(model: Path, threads: int, rounds: int, seconds: float) -> dict[str, float]:
    tflite = TFLite(model, threads)
    inputs = tflite.random_inputs()
    want = tflite.run(inputs)
    engines: dict[str, Engine] = {"tflite": tflite, "quern": Quern(model, threads)}
    if not agrees(engines["quern"].run(inputs), want):
        sys.exit(f"{model}: quern and TFLite disagree")
    with contextlib.suppress(RuntimeError, ValueError):
        if agrees((openvino := OpenVINO(model, threads, want)).run(inputs), want):
            engines["openvino"] = openvino
    best = dict.fromkeys(("tflite", "openvino", "quern"), math.inf)
    for _ in range(rounds):
        for name, engine in engines.items():
            best[name] = min(best[name], engine.median_ms(seconds))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help=".tflite files to time in place of the standard models")
    parser.add_argument("--held-out", action="store_true", help="time the models that kernels are not tuned on")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.25, help="for each engine in each round")
    options = parser.parse_args()
    files = options.files
    if not files:
        folder, recipes = (HOME / "held-out", models.HELD_OUT) if options.held_out else (HOME / "standard", models.RECIPES)
        for name, recipe in recipes.items():
            models.build(folder, name, recipe)
        files = sorted(folder.glob("*.tflite"))

    def row(*cells: str) -> None:
        print("|", " | ".join(cells), "|", flush=True)

    columns = [f"{name} ({n})" for n in options.threads for name in ("TFLite", "OpenVINO", "quern", "Speed-up")]
    row("Model", "Limit", *columns)
    row("---", *["--:"] * (1 + len(columns)))
    ratios: dict[int, list[float]] = {n: [] for n in options.threads}
    for model in files:
        cells = []
        for n in options.threads:
            best = race(model, n, options.rounds, options.seconds)
            ratios[n].append(min(best["tflite"], best["openvino"]) / best["quern"])
            cells += [f"{ms:.3g}" if ms < math.inf else "fails" for ms in best.values()] + [f"{ratios[n][-1]:.2f}"]
        row(model.stem, f"{Quern(model, 1).limit_ms():.3g}", *cells)
    row("Geometric mean", "", *[cell for n in options.threads for cell in ("", "", "", f"**{geometric_mean(ratios[n]):.2f}**")])


if __name__ == "__main__":
    main()
