import signal
import subprocess
import sys

import pytest

from hawkesdl.interrupts import uninterrupted

# The real `main`, around a command that is making a run when a signal comes in an awkward place.
PROGRAM = """
import signal, sys, time, weakref
from hawkesdl.cli import app
from hawkesdl.runs.recording import new_run

def send(*ignored):
    signal.raise_signal(int(sys.argv[2]))

def in_a_callback():
    watched = set()
    reference = weakref.ref(watched, send)
    del watched

def in_an_import():
    import extension

def as_another_error():
    try:
        send()
    except BaseException:
        raise RuntimeError("could not draw") from None

def command(*arguments, **options):
    with new_run("fit", "fit", "run"):
        globals()[sys.argv[1]]()
        time.sleep(30)
        print("went on", file=sys.stderr)

signal.signal(signal.SIGINT, signal.default_int_handler)
app.app = command
app.main()
"""
EXTENSION = """
import os, __main__
try:
    __main__.send()
except BaseException:
    os.abort()
"""


@pytest.mark.parametrize(
    ("place", "number"),
    [
        ("in_a_callback", signal.SIGINT),
        ("in_a_callback", signal.SIGTERM),
        ("in_an_import", signal.SIGINT),
        ("as_another_error", signal.SIGINT),
    ],
)
def test_a_signal_ends_the_program_wherever_it_comes(tmp_path, place, number):
    (tmp_path / "extension.py").write_text(EXTENSION)
    words = [sys.executable, "-c", PROGRAM, place, str(int(number))]
    ended = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 128 + number
    assert ended.stderr in ("", "Interrupted.\n")
    assert not (tmp_path / "run").exists()


def test_a_signal_waits_for_the_end_of_an_uninterrupted_block():
    order = []
    before = signal.signal(signal.SIGINT, lambda number, frame: order.append("signal"))
    try:
        with uninterrupted():
            with uninterrupted():
                signal.raise_signal(signal.SIGINT)
            order.append("end of the block")
    finally:
        signal.signal(signal.SIGINT, before)
    assert order == ["end of the block", "signal"]
