// A take's samples, as 32-bit floats.

export function joined(blocks) {
  const samples = new Float32Array(blocks.reduce((sum, block) => sum + block.length, 0));
  let at = 0;
  for (const block of blocks) {
    samples.set(block, at);
    at += block.length;
  }
  return samples;
}

// The way out for a take that the recorder can no longer receive.
export function wavFile(samples, rate) {
  const [short, long] = [Uint16Array, Uint32Array].map((type) => (...values) => type.from(values));
  const [floatFormat, channels, size] = [3, 1, samples.BYTES_PER_ELEMENT];
  return new Blob([
    "RIFF", long(36 + samples.byteLength), "WAVE",
    "fmt ", long(16), short(floatFormat, channels), long(rate, rate * size), short(size, 8 * size),
    "data", long(samples.byteLength), samples,
  ], { type: "audio/wav" });
}
