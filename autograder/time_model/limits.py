"""What can limit a kernel, each with what a learner can do about it."""

DRAM, L2, L1, SHARED, CONSTANT, LOCAL = "DRAM", "L2", "L1", "shared memory", "constant memory", "local memory"
ATOMICS, ISSUE, TENSOR = "atomics", "instruction issue", "the tensor cores"
FMA, ALU, SPECIAL, FP64 = "the FMA pipe", "the integer pipe", "the special-function pipe", "the FP64 pipe"
LATENCY, OCCUPANCY, LAST_WAVE, BLOCKS, LAUNCHES = "latency", "occupancy", "the last wave", "block starts", "launches"
ONE_STAGE, GAPS, FENCES = "its one stage", "gaps between products", "fences"
WAITING = (LATENCY, OCCUPANCY, LAST_WAVE, ONE_STAGE, GAPS)  # each says why waits are left uncovered

LIMITS = {
    DRAM: "The card's memory is busy most of the time, so only moving fewer bytes can gain much.",
    L2: "Too many sectors pass between the SMs and the L2 cache. Use all of each, and reuse data on the SM.",
    L1: "Its global loads and stores touch too many cache lines. Make them wider, fewer or better coalesced.",
    SHARED: "It makes too many trips there. Make fewer and wider ones, or keep more in registers.",
    CONSTANT: "It serves one address of a warp at a time. Keep a table that lanes index apart in shared memory.",
    LOCAL: "Registers have spilled, or an array is indexed at run time. Keep fewer values alive, or unroll the loop.",
    ATOMICS: "Those on one address wait in a queue. Add up more in registers and shared memory first.",
    ISSUE: "An SM starts at most four warp instructions a cycle, so only fewer instructions can gain much.",
    TENSOR: "They are busy most of the time.",
    FMA: "It does the floating-point arithmetic, dp4a and integer multiplies, and is busy most of the time.",
    ALU: "Shifts, logic, comparisons and integer sums run at half the rate of FMAs. Do fewer for each value.",
    SPECIAL: "Exponentials, divisions and some conversions run at an eighth of the rate of FMAs. Do fewer.",
    FP64: "Look for a `double`, or for a constant without its `f`.",
    LATENCY: "Its warps mostly wait for results. Have more independent loads in flight before the first is used.",
    OCCUPANCY: "An SM holds too few of its warps to cover their waits. Use fewer registers or less shared memory, "
    "or have more loads in flight.",
    FENCES: "Each holds its warp for a trip to the L2 and back. A flag that shares one word with its value needs none, "
    'nor does a sum by atomics: in Triton, give it `sem="relaxed"`.',
    ONE_STAGE: "A stage cannot be filled and read at once. Give the copies a ring of stages, so that they run ahead.",
    GAPS: "The tensor cores rest while a block starts, waits, works on its sums or stores them. Shorten those times, "
    "or overlap them with other products.",
    LAST_WAVE: "Its blocks leave much of the card idle, because they are too few or do not fill their last wave. "
    "Divide the work into more blocks.",
    BLOCKS: "Starting a block takes time too. Give each more work.",
    LAUNCHES: "The work is so short that starting it takes most of the time.",
}
