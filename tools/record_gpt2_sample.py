"""Save the small piece of GPT-2 on which day 12b measures quantization errors.

    pip install transformers && python tools/record_gpt2_sample.py

GPT-2 is OpenAI's, under the MIT licence: https://huggingface.co/openai-community/gpt2
"""

import numpy as np
import torch
from transformers import AutoTokenizer, GPT2Model

from course.common.gpt2 import SAMPLE

MODEL = "openai-community/gpt2"
LAYER = 5
CHANNELS = 64
TOKENS = slice(1, 17)  # the first token's activations are unlike all the others'
TEXT = "A kernel that reads each weight once and does little with it runs at the speed of memory."


def main() -> None:
    model = GPT2Model.from_pretrained(MODEL).eval()
    mlp = model.h[LAYER].mlp
    seen = []
    mlp.c_fc.register_forward_pre_hook(lambda module, arguments: seen.append(arguments[0][0, TOKENS]))
    with torch.no_grad():
        model(**AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt"))
        [inputs] = seen
        sample = {
            "weights": mlp.c_fc.weight.T[:CHANNELS],
            "inputs": inputs,
            "outputs": mlp.act(mlp.c_fc(inputs))[:, : inputs.shape[1]],
        }
        np.savez_compressed(SAMPLE, **{name: tensor.half().contiguous().numpy() for name, tensor in sample.items()})


if __name__ == "__main__":
    main()
