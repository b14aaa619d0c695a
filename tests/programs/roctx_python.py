"""Makes ROCTx ranges from Python: roctx_python.py (ctypes|deepbind|binding|fork|spawn|forkserver) LIBRARY"""

import ctypes
import multiprocessing
import os
import sys
import time


def make_ranges(push, pop):
    for step in range(100):
        assert push(b"step %d" % step) == 0
        assert pop() == 0


def work(path, ready):
    library = ctypes.CDLL(path)
    make_ranges(library.roctxRangePushA, library.roctxRangePop)
    ready.release()
    time.sleep(600)


def main(way, path):
    if way in ("ctypes", "deepbind"):
        library = ctypes.CDLL(path, os.RTLD_DEEPBIND if way == "deepbind" else 0)
        make_ranges(library.roctxRangePushA, library.roctxRangePop)
    elif way == "binding":
        from rocm.bindings import roctx

        def last(result):
            return result[-1] if isinstance(result, tuple) else result

        make_ranges(lambda text: last(roctx.roctxRangePushA(text)), lambda: last(roctx.roctxRangePop()))
    else:
        context = multiprocessing.get_context(way)
        ready = context.Semaphore(0)
        workers = [context.Process(target=work, args=(path, ready)) for _ in range(3)]
        for worker in workers:
            worker.start()
        for _ in workers:
            ready.acquire()
        for worker in workers:
            worker.terminate()
            worker.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
