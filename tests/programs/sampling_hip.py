"""Calls HIP from a Python function, and computes in another."""

import ctypes
import os
import time

hip = ctypes.CDLL(os.environ["HIP_LIBRARY"])


def allocate_and_free():
    pointer = ctypes.c_void_p()
    until = time.thread_time() + 0.5
    while time.thread_time() < until:
        assert hip.hipMalloc(ctypes.byref(pointer), ctypes.c_size_t(4096)) == 0
        assert hip.hipFree(pointer) == 0


def prepare_batch():
    until = time.thread_time() + 0.3
    while time.thread_time() < until:
        sorted(str(number * 7919 % 1000) for number in range(2000))


def train():
    prepare_batch()
    allocate_and_free()


train()
