"""workers.py START_METHOD: a parent and a pool of workers all use HSA through ctypes."""

import ctypes
import multiprocessing
import os
import sys

FIRST_NUMBER = 0x1000000
TASKS = 20


def numbered_call(number: int) -> int:
    runtime = ctypes.CDLL("libhsa-runtime64.so.1")
    assert runtime.hsa_init() == 0
    runtime.hsa_status_string(FIRST_NUMBER + number, ctypes.byref(ctypes.c_char_p()))
    return os.getpid()


if __name__ == "__main__":
    numbered_call(TASKS)
    # Leaving the block ends the workers with SIGTERM.
    with multiprocessing.get_context(sys.argv[1]).Pool(3) as pool:
        for pid in pool.map(numbered_call, range(TASKS), chunksize=1):
            print("worker", pid)
