"""Attention's backward pass: a tile at a time on arrays, then in Triton."""

from autograder.exercises.cases import case
from autograder.exercises.model import KernelExercise, PythonExercise, Speed
from autograder.exercises.shapes import Shapes, Size, parallel, serial, shapes

from . import in_kernels, on_arrays, tiles

NOTEBOOK = "week7/03_attention_backward"
TIMED = case("repeated", batch=4, heads=32, kv_heads=32, queries=2048, keys=2048, dim=128, causal=True)
TIMED_FLOPS = 5 * 4 * 32 * 2048 * 2048 * 128  # five products, each over half of the square


def _shapes(causal: bool, queries: Size, keys: Size) -> Shapes:
    heads = {"batch": parallel(8, 2), "kv_heads": parallel(32, 3), "heads": serial(8, 3, times="kv_heads")}
    return shapes("normal", extremes=("level",), **heads, queries=queries, keys=keys, dim=(64, 128), causal=(causal,))


EXERCISES = (
    PythonExercise(
        id="attention_backward_tiled",
        notebook=NOTEBOOK,
        marks=6,
        imports=("numpy",),
        arguments=on_arrays.arguments,
        driver=f"{tiles.__name__}:drive",
        referee=f"{tiles.__name__}:referee",
        oracle=on_arrays.oracle,
        compare=on_arrays.problem,
        cases=(
            case(queries=2, keys=3, dim=4, tile=4),
            case(queries=3, keys=11, dim=4, tile=4),
            case(queries=9, keys=10, dim=4, tile=4, causal=True),
            case("negative", queries=9, keys=11, dim=4, tile=4),
            case("rising", queries=11, keys=11, dim=4, tile=4, causal=True),
            case(queries=24, keys=4099, dim=16, tile=32),
        ),
        hints=(
            "Get the lines right for all the keys at once, with section 1's rule for each product, as in "
            "`last_layer_backward`. Then cut `k` and `v` down to one tile. Which lines need the whole row?",
            "Two lines need the whole row: the softmax and delta. Section 3 replaces each by something that the "
            "forward pass left. One of them does not depend on the tile, so it can go before the loop.",
            "All the queries are at hand, so a tile's `dk` and `dv` are complete at once, while `dq` gets only a "
            "share from each tile. Key j of a tile is key `first + j`. A hidden score can be far above `lse`, so "
            "set it to −∞ before the exponential.",
        ),
    ),
    KernelExercise(
        id="flash_attention_backward",
        notebook=NOTEBOOK,
        language="triton",
        min_arch=80,
        marks=10,
        arguments=in_kernels.arguments,
        oracle=in_kernels.oracle,
        shapes=(
            _shapes(False, serial(2100, 400), serial(4200, 300)),
            _shapes(True, serial(2100, 300), serial(4200, 500, at_least="queries")),
        ),
        cases=(
            case(queries=2, keys=3, dim=64),
            case(queries=5, keys=5, dim=64, causal=True),
            case(queries=3, keys=9, dim=64, causal=True),
            case(batch=2, heads=4, kv_heads=2, queries=3, keys=5, dim=64),
            case("negative", queries=3, keys=37, dim=64),
            case("rising", queries=20, keys=21, dim=64, causal=True),
            case(queries=133, keys=70, dim=64),
            case(heads=2, queries=150, keys=200, dim=128, causal=True),
        ),
        mistakes=in_kernels.MISTAKES,
        speed=Speed(
            marks=4,
            case=TIMED,
            baseline=in_kernels.SDPA_FLASH,
            target=0.9,
            beside=(in_kernels.SDPA_CUDNN,),
            flops=TIMED_FLOPS,
        ),
        hints=(
            "Write `dq_kernel` first. It is Week 4's `flash_attention_kernel` with no running maximum, and the body "
            "of its loop is the lines of your `attention_backward_tiled` that lead to `dq`. With `pass` in the other "
            "gap, a report about `dk` means that `dq` is right on the first case.",
            "`dk_dv_kernel` is the mirror image, inside one more loop, over the query heads of its group. Keep its "
            "scores transposed, with a row for each key, as in section 5. `lse` and delta then run along a row: "
            "`[None, :]`. The two totals are stored once, after both loops.",
            "A spare query that is loaded as zeros adds nothing. A spare key does have a weight, so mask it in "
            "`dq_kernel`. For speed, solve `key <= query + reach` for the first query that sees a program's first "
            "key, and start there, but not below 0.",
        ),
    ),
)
