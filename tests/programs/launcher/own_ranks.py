"""Workers that set their own ranks. Before that, their parent sets one after another, as if for children."""

import ctypes
import multiprocessing
import os
import sys


def work(name, rank=None):
    roctx = ctypes.CDLL(None)
    roctx.roctxMarkA(b"starting")
    if rank is not None:
        os.environ.update(RANK=str(rank), WORLD_SIZE="4")
    roctx.roctxRangePushA(name.encode())
    roctx.roctxRangePop()


if __name__ == "__main__":
    for rank in (0, 1):
        worker = multiprocessing.get_context(sys.argv[1]).Process(target=work, args=("step", rank))
        worker.start()
        worker.join()
    for rank in (2, 3):
        os.environ.update(RANK=str(rank), WORLD_SIZE="4")
    work("parent")
