"""Writes the files that the tests read. Run it in this folder."""

import h5py
import numpy as np

with h5py.File("plain.h5", "w") as file:
    file.attrs["text"] = "héllo"
    file.attrs["fixed"] = np.array([b"a", b"bcd"])
    file.attrs["varying"] = ["x", "", "yz"]
    file.attrs["none"] = np.zeros(0)
    file["a/b/matrix"] = np.arange(6, dtype="f4").reshape(2, 3)
    file["scalar"] = np.int64(-7)
    file["half"] = np.array([0.5], "f2")
    file["empty"] = np.zeros((0, 2), "u1")
    file["big_endian"] = np.array([1], ">f4")
    file.create_dataset("compressed", data=np.ones(4), compression="gzip")
    for i in range(300):  # enough for a B-tree of two levels
        file[f"many/{i}"] = file["scalar"]

with h5py.File("latest.h5", "w", libver="latest"):
    pass
