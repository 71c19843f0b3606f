"""A piece of a real model, for the lessons on quantization."""

from pathlib import Path

import numpy as np

SAMPLE = Path(__file__).parent / "samples/gpt2.npz"  # written by tools/record_gpt2_sample.py


def gpt2_sample() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From a feed-forward layer of OpenAI's GPT-2 (MIT licence): weights, inputs, and outputs after the GELU."""
    with np.load(SAMPLE) as sample:
        weights, inputs, outputs = (sample[name].astype(np.float32) for name in ("weights", "inputs", "outputs"))
    return weights, inputs, outputs
