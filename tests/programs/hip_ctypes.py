"""Opens HIP late, launches COUNT kernels on two streams, and exits without synchronising.

hip_ctypes.py COUNT MODULE...    The launches take turns through the modules.
HSA_FIRST starts HSA before HIP is loaded. READ_BACK names a stream to end on with a blocking copy.
"""

import ctypes
import os
import sys

if "HSA_FIRST" in os.environ:
    hsa = ctypes.CDLL(os.path.join(os.path.dirname(os.environ["HIP_LIBRARY"]), "libhsa-runtime64.so.1"))
    assert hsa.hsa_init() == 0
hip = ctypes.CDLL(os.environ["HIP_LIBRARY"])


def make(function, *arguments):
    handle = ctypes.c_void_p()
    assert function(ctypes.byref(handle), *arguments) == 0
    return handle


modules = [make(hip.hipModuleLoad, path.encode()) for path in sys.argv[2:]]
kernels = [make(hip.hipModuleGetFunction, module, b"tuned") for module in modules]
streams = [make(hip.hipStreamCreate) for _ in range(2)]
memory = make(hip.hipMalloc, ctypes.c_size_t(1 << 20))
arguments = (ctypes.c_void_p * 1)(ctypes.addressof(memory))
for i in range(int(sys.argv[1])):
    kernel = kernels[i % len(kernels)]
    assert hip.hipModuleLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, streams[i % 2], arguments, None) == 0
if "READ_BACK" in os.environ:
    stream = {"null": None, "own": streams[0], "per-thread": ctypes.c_void_p(2)}[os.environ["READ_BACK"]]
    assert hip.hipModuleLaunchKernel(kernels[0], 1, 1, 1, 64, 1, 1, 0, stream, arguments, None) == 0
    result = ctypes.create_string_buffer(1 << 20)
    assert hip.hipMemcpyWithStream(result, memory, ctypes.c_size_t(1 << 20), 2, stream) == 0
