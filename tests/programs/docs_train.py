"""Stands for the training script of the documentation: sixty steps, each a range around a HIP call."""

import ctypes
import os

roctx = ctypes.CDLL("libroctx64.so.4")
hip = ctypes.CDLL(os.environ["HIP_LIBRARY"])
for step in range(60):
    roctx.roctxRangePushA(f"step {step}".encode())
    assert hip.hipDeviceSynchronize() == 0
    roctx.roctxRangePop()
