"""Makes a fork wait until the other threads are asleep, in every process of the sanitized run.

gcc's AddressSanitizer copies its allocator's locks into the child as they are. Even a thread
that `join` has returned from may still hold one, while it gives its cached memory back.
"""

import os
import threading
import time


def _is_busy(task):
    try:
        with open(f"/proc/self/task/{task}/stat", "rb") as status:
            return status.read().rpartition(b") ")[2][:1] != b"S"
    except OSError:  # It has just ended.
        return False


def _wait_for_quiet():
    own = str(threading.get_native_id())
    deadline = time.monotonic() + 2
    while time.monotonic() < deadline:
        if not any(_is_busy(task) for task in os.listdir("/proc/self/task") if task != own):
            return
        time.sleep(0.001)


os.register_at_fork(before=_wait_for_quiet)
