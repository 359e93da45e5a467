"""What a command chose on the user's behalf. It goes to stderr, so that stdout holds results alone."""

import re
import sys

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Text in which a label or a file name cannot steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def notify(message: str) -> None:
    print(printable(message), file=sys.stderr)
