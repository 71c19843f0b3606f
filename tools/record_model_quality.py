"""Score Week 5's language model before and after NVFP4, on the CPU, and record it for readers who cannot.

python tools/record_model_quality.py

It needs transformers and a network, and takes a few minutes: the token-by-token score decodes every weight for
every token.
"""

import runpy
import sys
from datetime import date
from importlib.metadata import version

from autograder import results
from autograder.course import Course
from course.common import language_model
from course.week5.n05_production_integration.linear import stand_in_gemv


def main() -> None:
    before = language_model.load(on_gpu=False)
    if before is None or before.tokenizer is None:
        sys.exit("Nothing was recorded: this needs the trained model.")
    nvfp4_linear = runpy.run_path(str(Course.shipped().solution_path("nvfp4_linear")))["nvfp4_linear"]
    after = before.replacing(lambda _, layer: nvfp4_linear(layer.weight, layer.bias, stand_in_gemv))
    values = {
        "tokens": before.tokens(language_model.TEXT).numel(),
        "megabytes": {"as published": before.megabytes(), "NVFP4": after.megabytes()},
        "perplexity": {
            "as published": before.perplexity(),
            "NVFP4 weights (prefill)": after.perplexity(),
            "and activations (decoding)": after.perplexity(token_by_token=True),
        },
    }
    versions = {name: version(name) for name in ("torch", "transformers")}
    measured_on = results.Provenance(card="CPU", day=date.today(), versions=versions)
    results.save(results.Experiment(measured_on=measured_on, values=values), results.experiment_path("model_quality"))
    print(values)


if __name__ == "__main__":
    main()
