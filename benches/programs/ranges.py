"""Makes ROCTx ranges through ctypes, and prints the CPU time of one.   ranges.py LIBRARY COUNT"""

import ctypes
import sys
import time


def main() -> None:
    library, count = ctypes.CDLL(sys.argv[1]), int(sys.argv[2])
    push, pop = library.roctxRangePushA, library.roctxRangePop
    start = time.thread_time_ns()
    for _ in range(count):
        push(b"forward")
        pop()
    print(f"thread_cpu_ns={(time.thread_time_ns() - start) / count:.2f}")


main()
