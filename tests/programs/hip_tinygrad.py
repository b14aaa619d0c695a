"""Trains a small model with tinygrad on HIP, and prints how many kernels tinygrad says that it launched."""

import os
import pathlib

runtime = pathlib.Path(os.environ["HIP_LIBRARY"])
comgr = str(next(runtime.parent.glob("libamd_comgr.so.?")))
os.environ.update(HIP_PATH=str(runtime), COMGR_PATH=comgr, COMGR_3_PATH=comgr)
os.environ.update(DEV="HIP", CACHELEVEL="0", PARALLEL="0")

from tinygrad import GlobalCounters, Tensor

inputs, weights = Tensor.empty(32, 16), Tensor.empty(16, 4)
for _ in range(10):
    loss = (inputs @ weights).relu().sum()
    (gradient,) = loss.gradient(weights)
    weights = (weights - 0.01 * gradient).realize()
print(GlobalCounters.kernel_count)
