"""Measures pruned layers on this CPU, and prints the constants for kernels/layer/costs.cc."""

import itertools
from functools import partial

import numpy as np
from peers import race
from pruning import pruned_model, single_layer

import pith
from pith._library import library

LAYERS = [(32, 192, 784), (192, 32, 784), (128, 128, 784), (96, 576, 192), (512, 512, 192), (1536, 384, 128)]
BLOCKS = [1, 2, 4]


def main() -> None:
    for limit in ("baseline", "avx2", "avx512"):
        terms = []
        for (inputs, outputs, pixels), block, zeros in itertools.product(LAYERS, BLOCKS, (0.3, 0.6, 0.85)):
            model = pruned_model(single_layer(inputs, outputs, pixels), zeros, block)
            sessions = {
                mode: pith.InferenceSession(model, sparse=mode, block=(block, 1), isa_limit=limit)
                for mode in ("on", "off")
            }
            for session in sessions.values():
                session.run(None, {"x": np.ones((pixels, inputs), np.float32)})
            # Straight to the C API, so that copying the input is not timed.
            times = race(
                {mode: partial(library.pith_session_run, s._lane.handle, None) for mode, s in sessions.items()},
                3,
                0.005,
            )
            cost = times["on"] / times["off"] * inputs * outputs
            counts = [(1 - zeros) * inputs * outputs / block * (rows == block) for rows in BLOCKS]
            terms.append(np.array([*counts, inputs, outputs]) / cost)
        constants = np.linalg.lstsq(terms, np.ones(len(terms)), rcond=None)[0]
        print(sessions["on"].isa, constants.round(2), f"off by at most {np.abs(terms @ constants - 1).max():.0%}")


if __name__ == "__main__":
    main()
