import numpy as np
from models import ROOT
from programs import output_of

import pith


def assert_fit_for_an_audio_thread(model, ties, feeds, folder):
    for number, feed in enumerate(feeds):
        (folder / str(number)).mkdir()
        for name, value in feed.items():
            np.save(folder / str(number) / f"{name}.npy", value)
    arguments = [
        pith.pack(model, folder / "m.pith"),
        *map("=".join, ties.items()),
        *(folder / str(n) for n in range(len(feeds))),
    ]
    assert (
        output_of(ROOT / "build/default/bin/pith_realtime_check", *arguments)
        == "0 allocations and locks, 0 page faults\n"
    )
