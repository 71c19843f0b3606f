"""The small language model of Week 5's last notebook: load it, score it, and let it write."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import torch

from autograder.install.extras import MissingExtraError, require

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"  # by Hugging Face, under the Apache 2.0 licence
ARCHITECTURE = {  # from its config.json
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100_000,
    "tie_word_embeddings": True,
}
# Llama 3 8B's layers. It has 32 of them, and 8 fit on any card.
LARGE = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 8,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
}
# The opening of Lewis Carroll's Alice's Adventures in Wonderland (1865), which is in the public domain.
TEXT = (Path(__file__).parent / "samples/alice.txt").read_text(encoding="utf-8").strip()
UNTRAINED_TOKENS = 64  # of TEXT: a random model's score means nothing, so it need not be precise


@dataclass(frozen=True)
class LanguageModel:
    network: Any
    tokenizer: Any  # None for a randomly initialised network, whose tokens are a text's bytes

    def linear_layers(self) -> dict[str, Any]:
        """By name, without the output layer, which shares its matrix with the table of tokens."""
        layers = self.network.named_modules()
        return {name: layer for name, layer in layers if isinstance(layer, torch.nn.Linear) and name != "lm_head"}

    def replacing(self, make: Callable[[str, Any], Any]) -> Self:
        """A copy with make(name, layer) for each linear layer. It shares the other weights with this one."""
        shared = {id(parameter): parameter for parameter in self.network.parameters()}
        network = copy.deepcopy(self.network, shared)
        for name, layer in self.linear_layers().items():
            network.set_submodule(name, make(name, layer))
        return replace(self, network=network)

    def megabytes(self) -> float:
        """Of its tensors. Parameters count as the 16 bits in which they are published, though a CPU widens them."""
        parameters = sum(2 * parameter.numel() for parameter in self.network.parameters())
        return (parameters + sum(buffer.nbytes for buffer in self.network.buffers())) / 1e6

    def tokens(self, text: str) -> Any:
        numbers = self.tokenizer.encode(text) if self.tokenizer else list(text.encode()[:UNTRAINED_TOKENS])
        return torch.tensor([numbers], device=self.network.device)

    @torch.no_grad()
    def input_of(self, name: str) -> Any:
        """The vector that reaches the layer `name` for the last token of TEXT's first sentence."""
        seen = []
        with self.network.get_submodule(name).register_forward_pre_hook(lambda _, args: seen.append(args[0])):
            self.network(self.tokens(TEXT.partition("\n")[0]), logits_to_keep=1)
        return seen[0][:, -1:].clone()

    @torch.no_grad()
    def perplexity(self, text: str = TEXT, token_by_token: bool = False) -> float:
        """By default the whole text goes through at once, as in prefill."""
        tokens = self.tokens(text)
        if tokens.numel() < 3:
            raise ValueError("Perplexity needs a text of three tokens or more.")
        cache, logits = None, []
        for piece in tokens[:, :-1].split(1 if token_by_token else tokens.numel(), dim=1):
            output = self.network(piece, past_key_values=cache, use_cache=True)
            cache = output.past_key_values
            logits.append(output.logits[0].float())
        return float(torch.nn.functional.cross_entropy(torch.cat(logits), tokens[0, 1:]).exp())

    @torch.no_grad()
    def reply(self, question: str, length: int) -> str:
        """At most `length` tokens, each the likeliest. The first comes from prefill, and the rest from decoding."""
        if self.tokenizer:
            chat = [{"role": "user", "content": question}]
            question = self.tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        piece, cache, written = self.tokens(question), None, []
        for _ in range(length):
            output = self.network(piece, past_key_values=cache, use_cache=True, logits_to_keep=1)
            piece, cache = output.logits.argmax(dim=-1), output.past_key_values
            if self.tokenizer and int(piece) == self.tokenizer.eos_token_id:
                break
            written.append(int(piece))
        return self.tokenizer.decode(written) if self.tokenizer else f"(token numbers) {written}"

    @torch.no_grad()
    def milliseconds_per_token(self, steps: int = 15) -> float:
        """The median decoding step by the wall clock, Python included."""
        piece, cache, laps = self.tokens(TEXT), None, []
        for _ in range(1 + steps):
            began = time.perf_counter()
            output = self.network(piece, past_key_values=cache, use_cache=True, logits_to_keep=1)
            piece, cache = output.logits.argmax(dim=-1), output.past_key_values
            piece.cpu()  # waits for the GPU
            laps.append(1e3 * (time.perf_counter() - began))
        return float(torch.tensor(laps[1:]).median())

    def decoder(self, length: int) -> tuple[Callable[[], None], Any]:
        """A function that decodes one more token, up to `length` times, and the tensor that holds the latest token.

        All that changes from step to step is in tensors that stay where they are, so a CUDA graph can replay it.
        """
        import transformers

        cache = transformers.StaticCache(self.network.config, max_cache_len=length)
        token = self.tokens(TEXT)[:, :1].clone()

        @torch.no_grad()
        def step() -> None:
            token.copy_(self.network(token, past_key_values=cache, use_cache=True).logits.argmax(dim=-1))

        return step, token

    def milliseconds_in_a_graph(self, steps: int = 63) -> float:
        """The median decoding step by the wall clock, when its launches are replayed as one CUDA graph."""
        step, token = self.decoder(1 + steps)
        step()  # compiles kernels and allocates the cache, which cannot happen during a capture
        graph, laps = torch.cuda.CUDAGraph(), []
        with torch.cuda.graph(graph):
            step()
        for _ in range(steps):
            began = time.perf_counter()
            graph.replay()
            token.cpu()  # waits for the GPU
            laps.append(1e3 * (time.perf_counter() - began))
        return float(torch.tensor(laps).median())


def load(on_gpu: bool) -> LanguageModel | None:
    """The trained model; without a network, a random one of its architecture; without transformers, None."""
    try:
        if find_spec("transformers") is None:
            require("model")
    except MissingExtraError as error:
        print(error)
    if find_spec("transformers") is None:
        print("transformers is not installed, so the cells that need a model are skipped. The exercise needs none.")
        return None
    import huggingface_hub
    import transformers

    transformers.logging.disable_progress_bar()
    huggingface_hub.logging.set_verbosity_error()
    device, dtype = ("cuda", torch.bfloat16) if on_gpu else ("cpu", torch.float32)  # most CPUs are slow in 16 bits
    try:
        folder = huggingface_hub.snapshot_download(NAME, allow_patterns=["*.json", "model.safetensors"])
        network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        print(f"Loaded {NAME} on the {'GPU' if on_gpu else 'CPU'}.")
    except OSError as error:
        print(f"{NAME} could not be downloaded ({type(error).__name__}). Is there a network?")
        print("Using a RANDOM model of the same architecture: sizes and times hold, but not perplexity or text.")
        return _random(ARCHITECTURE, device, dtype)
    return LanguageModel(network.to(device).eval().requires_grad_(False), tokenizer)


def large() -> LanguageModel:
    """A model of LARGE layers on the GPU. Its weights are random, so it is good only for timing."""
    return _random(ARCHITECTURE | LARGE, "cuda", torch.bfloat16)


def _random(architecture: dict[str, Any], device: str, dtype: Any) -> LanguageModel:
    import transformers

    torch.manual_seed(0)
    with torch.device(device):
        network = transformers.AutoModelForCausalLM.from_config(transformers.LlamaConfig(**architecture), dtype=dtype)
    return LanguageModel(network.eval().requires_grad_(False), tokenizer=None)
