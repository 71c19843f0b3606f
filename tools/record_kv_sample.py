"""Save the queries, keys and values on which the KV-cache notebook measures errors, and the whole model's errors.

    pip install transformers && python tools/record_kv_sample.py

SmolLM2 is Hugging Face's, under the Apache 2.0 licence: https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer

from course.common.kv_sample import MIXES, SAMPLE, Mix, round_trip

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYERS = (5, 15, 25)  # of 30
TOKENS = 256
QUERIES = 32  # those of the last of these tokens
CALIBRATION = """The bakery opens at six, but the ovens are lit at three. Dough that was mixed the day before has rested
in the cold all night, and now it is cut, weighed and shaped by hand. Rye goes in first because it needs the most heat.
As the stone cools, the baker moves on to wheat loaves, then rolls, and last of all the sweet buns, which would burn at
any earlier hour. By five the windows are wet with steam. A driver stacks 40 crates in a van, checks them against a list
of cafes and schools, and leaves by the back lane. "Is there any rye left?" is the first question of most mornings."""
TEXT = """The town stands where two rivers meet, and for three hundred years it has been flooded by one or the other.
The northern river rises in the mountains and swells each spring, when the snow melts. The southern river drains a wide
plain of clay, and it floods in autumn, after weeks of rain have filled the fields. People who live on the north bank
therefore move their furniture upstairs in April, and people on the south bank do the same in November.

The first bridge was built of oak, and it lasted eleven years. The second was built of stone, with seven narrow arches,
and it stood so firmly that the water piled up behind it and ran through the market. The engineer who designed the third
bridge spent a whole year measuring both rivers before she drew anything. She found that the old arches let through only
half of the water that arrived in a bad spring. Her bridge has a single iron span, and the market has been dry ever
since, although the streets near the southern river still flood about once in ten years.

Today the town keeps a gauge on each river, twenty miles upstream. When the northern gauge passes four metres, the town
has about six hours before the water arrives. The southern river is slower, so its gauge gives two days of warning. The
council has twice voted to build a wall along the south bank, and has twice found that it could not pay for it. Instead
it bought the lowest fields from the farmers and lets the river spread over them. In summer those fields are full of
cattle, and in winter they are full of ducks. Visitors who come to see the iron bridge often ask why the houses on the
south bank have such high doorsteps, and the people who live there tell them to come back in November."""


@dataclass
class Attention:
    """The model's attention, with K and V stored as `mix` says. It keeps each layer's last q, k and v."""

    mix: Mix | None = None
    seen: dict[int, list[np.ndarray]] = field(default_factory=dict)
    amax: dict[int, list[np.ndarray]] = field(default_factory=dict)  # of each head of k and of v

    def __call__(self, module: Any, q: Any, k: Any, v: Any, mask: Any, **_: Any) -> tuple[Any, None]:
        layer = module.layer_idx
        self.seen[layer] = [x[0].numpy() for x in (q, k, v)]
        if self.mix:
            stored = map(round_trip, self.seen[layer][1:], self.mix, self.amax[layer])
            k, v = (torch.from_numpy(x)[None] for x in stored)
        out = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return out.transpose(1, 2), None

    def calibrate(self) -> None:
        self.amax = {layer: [np.abs(x).max(axis=(1, 2)) for x in qkv[1:]] for layer, qkv in self.seen.items()}

    def sample(self) -> dict[str, Any]:
        q, k, v = (np.array([self.seen[layer][part][:, :TOKENS] for layer in LAYERS], np.float16) for part in range(3))
        k_amax, v_amax = np.array([self.amax[layer] for layer in LAYERS]).swapaxes(0, 1)
        return {"layers": LAYERS, "q": q[:, :, -QUERIES:], "k": k, "v": v, "k_amax": k_amax, "v_amax": v_amax}


@torch.no_grad()
def main() -> None:
    attention = Attention()
    AttentionInterface.register("kv_sample", attention)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32, attn_implementation="kv_sample").eval()
    tokenizer = AutoTokenizer.from_pretrained(MODEL)

    def predictions(text: str) -> Any:
        """After each token, the logarithm of each next token's probability."""
        return model(**tokenizer(" ".join(text.split()), return_tensors="pt")).logits[0].log_softmax(-1)

    predictions(CALIBRATION)
    attention.calibrate()
    exact = predictions(TEXT)
    sample = attention.sample()
    divergence, changed = [], []
    for mix in MIXES:
        attention.mix = mix
        got = predictions(TEXT)
        divergence.append(float((exact.exp() * (exact - got)).sum(-1).mean()))
        changed.append(int((got.argmax(-1) != exact.argmax(-1)).sum()))
    np.savez_compressed(SAMPLE, **sample, divergence=divergence, changed=changed, predictions=len(exact))


if __name__ == "__main__":
    main()
