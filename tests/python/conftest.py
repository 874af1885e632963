import signal

import pytest


@pytest.fixture(autouse=True)
def usual_ctrl_c():
    """A shell's background jobs start with SIGINT ignored, and their children would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
