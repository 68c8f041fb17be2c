// Raw samples from the microphone. MediaRecorder would compress them.

// Each of these takes slow, quiet or breathy speech for noise.
const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const PROBLEMS = {
  NotAllowedError: "The microphone is blocked. Allow it beside the address bar, and in the " +
    "computer's privacy settings. Then try again.",
  NotFoundError: "No microphone was found. Plug one in, then try again.",
  NotReadableError: "The microphone would not start. Close other programs that use it, then " +
    "try again.",
};

export class Microphone {
  onSamples = () => {};
  onLost = () => {};
  #context;
  #track;

  get rate() {
    return this.#context.sampleRate;
  }

  // It stays open between takes, since starting up would cut off the first word.
  async open() {
    if (this.#track?.readyState === "live") return this.#context.resume();
    this.close();
    try {
      await this.#connect(await navigator.mediaDevices.getUserMedia({ audio: UNPROCESSED }));
    } catch (error) {
      this.close();
      throw new Error(PROBLEMS[error.name] ?? `The microphone would not start: ${error.message}`);
    }
  }

  close() {
    this.#track?.stop();
    this.#context?.close();
    this.#track = this.#context = undefined;
  }

  async #connect(stream) {
    [this.#track] = stream.getAudioTracks();
    this.#track.onended = () => this.onLost();
    // At the microphone's own rate nothing is resampled.
    this.#context = new AudioContext({ sampleRate: this.#track.getSettings().sampleRate });
    await this.#context.audioWorklet.addModule("capture.js");
    const capture = new AudioWorkletNode(this.#context, "capture", {
      numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit",
    });
    capture.port.onmessage = ({ data }) => this.onSamples(data);
    this.#context.createMediaStreamSource(stream).connect(capture);
    await this.#context.resume();
  }
}
