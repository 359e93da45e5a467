"""How much work can run side by side."""

import os


def usable_cores() -> int:
    """Those that this process may use, which a batch scheduler may have limited."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
