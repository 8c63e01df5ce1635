"""Writes the small input files of run.txtar, as NumPy and Pillow save them."""

import numpy as np
from PIL import Image

green = np.tile([0.0, 1.0, 0.0], (2, 2, 1))
np.save("green.npy", np.asfortranarray(green))  # float64, Fortran order, no batch axis
np.savez_compressed("named.npz", index=np.array([2, 0]), x=np.ones((1, 4, 4, 2), np.float32))
np.save("bytes.npy", np.zeros((1, 4, 4, 2), np.uint8))
np.save("index.npy", np.array([0, 1]))
np.save("far.npy", np.array([0, 2**40]))
Image.new("RGB", (16, 8), (0, 0, 255)).save("blue.jpg", progressive=True, quality=100, subsampling=0)
Image.new("RGB", (5, 9), (255, 0, 0)).save("red.webp", lossless=True)
