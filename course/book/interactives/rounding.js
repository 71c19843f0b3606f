// Rounding as the hardware does it.

export function roundEven(x) {
  const nearest = Math.round(x);
  return nearest - x === 0.5 && nearest % 2 ? nearest - 1 : nearest;
}

// To the nearest float with this many mantissa bits, whose subnormals lie below 2^lowest. It has no upper limit.
export function roundFloat(x, mantissaBits, lowest) {
  if (x === 0 || !Number.isFinite(x)) return x;
  const step = 2 ** (Math.max(Math.floor(Math.log2(Math.abs(x))), lowest) - mantissaBits);
  return roundEven(x / step) * step;
}
