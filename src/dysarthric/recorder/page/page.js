// The page's screens. Each function shows one, and offers the ways on from it.

import { offer, paceChoices } from "./choices.js";
import { Microphone } from "./microphone.js";
import { joined, wavFile } from "./samples.js";

// People often press Stop on their last syllable.
const TAIL_MS = 400;
const RETRY_MS = 5000;
const FAULTS = {
  silent: "That take was silent. Check that the microphone is on, then record it again.",
  faint: "Saved, but very little was heard. Move closer to the microphone and redo it.",
  clipped: "Saved, but it was too loud. Move back from the microphone and redo it.",
};
const UNPLUGGED = "The microphone was disconnected. Plug it in again, then choose Record.";
const UNREACHABLE = "The recorder is not answering. Check that it is still running.";

const element = (id) => document.getElementById(id);
const microphone = new Microphone();
const skipped = new Set();
let progress;
let redoing = null;
let holdsTake = false;

function setText(id, text) {
  // Writing the same text again would make a screen reader repeat it.
  if (element(id).textContent !== text) element(id).textContent = text;
}

function show(instruction, prompt) {
  setText("instruction", instruction);
  setText("prompt", prompt);
  element("prompt").classList.toggle("long", prompt.length > 80);
}

function tell(message, isWarning = false) {
  setText("message", message);
  element("message").classList.toggle("warning", isWarning);
}

async function request(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// The prompt with the fewest takes, which makes repeats go round the list.
function nextPrompt() {
  const open = progress.remaining.filter(([prompt]) => !skipped.has(prompt));
  const others = open.filter(([prompt]) => prompt !== progress.last?.prompt);
  return (others.length ? others : open).sort((a, b) => a[1] - b[1])[0]?.[0];
}

function ready(message = "", isWarning = false) {
  const { done, wanted, last } = progress;
  const prompt = redoing?.prompt ?? nextPrompt();
  setText("count", `${done} of ${wanted} saved`);
  Object.assign(element("progress"), { max: wanted, value: done });
  if (prompt) show(redoing ? "Choose Record, then say again:" : "Choose Record, then say:", prompt);
  else show("", skipped.size ? "Only skipped prompts are left." : "All done. Thank you.");
  tell(message, isWarning);
  microphone.onLost = () => tell(UNPLUGGED, true);
  const then = (change, said) => () => {
    change();
    ready(said);
  };
  offer(
    prompt ? ["Record", () => record(prompt)] : ["Finish", confirmFinish],
    last && ["Play last take", play],
    last && !redoing && ["Redo last take", then(() => (redoing = last))],
    redoing && ["Keep last take", then(() => (redoing = null))],
    prompt && !redoing && ["Skip", then(() => skipped.add(prompt), "Skipped.")],
    skipped.size && !redoing && ["Back to skipped", then(() => skipped.clear())],
    ...paceChoices((seconds) => ready(`The highlight now moves every ${seconds} s.`)),
    prompt && ["Finish", confirmFinish],
  );
}

async function record(prompt) {
  offer(["Starting the microphone", () => tell("If the browser asks, allow the microphone.")]);
  try {
    await microphone.open();
  } catch (error) {
    return ready(error.message, true);
  }
  const blocks = [];
  const { rate } = microphone;
  let room = progress.maxSeconds * rate;
  let tail;
  const end = (more = {}) => {
    clearTimeout(tail);
    microphone.onSamples = microphone.onLost = () => {};
    document.body.classList.remove("recording");
    const key = Math.floor(Math.random() * 2 ** 48);
    const replaces = redoing?.audio ?? "";
    save(blocks, { prompt, rate, key, replaces, ...more }, room <= 0);
  };
  microphone.onSamples = (samples) => {
    blocks.push(samples.subarray(0, room));
    const peak = Math.max(...samples.map(Math.abs), 1e-6);
    element("level").value = Math.max(20 * Math.log10(peak), element("level").value - 0.2);
    if ((room -= samples.length) <= 0) end();
  };
  microphone.onLost = () => end({ interrupted: 1 });
  holdsTake = true;
  document.body.classList.add("recording");
  tell("");
  // A screen reader that read the prompt again would be recorded.
  element("instruction").parentElement.ariaLive = "off";
  show("Recording. Take your time, then choose Stop.", prompt);
  offer(["Stop", () => {
    offer(["Saving", () => {}]);
    tail = setTimeout(end, TAIL_MS);
  }]);
}

// The take stays in memory until it is on the disk. Its key makes sending it twice harmless.
function save(blocks, details, reachedLimit) {
  const samples = joined(blocks);
  let retry;
  let isSending = false;
  let hasFailed = false;
  const settle = (message, isWarning) => {
    holdsTake = false;
    ready(message, isWarning);
  };
  const send = async () => {
    if (isSending) return;
    clearTimeout(retry);
    isSending = true;
    try {
      // Not a Blob: browsers keep large ones on the disk, which may be the one that is full.
      const options = { method: "POST", body: samples };
      progress = await request(`take?${new URLSearchParams(details)}`, options);
    } catch (error) {
      tell(`Not saved yet. Keep this page open: it will keep trying. ${error.message}`, true);
      if (!hasFailed) offer(["Try again now", send], ["Download this take", download]);
      hasFailed = true;
      retry = setTimeout(send, RETRY_MS);
      return;
    } finally {
      isSending = false;
    }
    if (details.interrupted) return settle(UNPLUGGED, true);
    if (progress.fault !== "silent") redoing = null;
    if (reachedLimit) return settle(`Stopped after ${progress.maxSeconds / 60} minutes.`, true);
    settle(FAULTS[progress.fault] ?? `Saved: ${details.prompt}`, Boolean(progress.fault));
  };
  const download = () => {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(wavFile(samples, details.rate));
    link.download = `${details.prompt.slice(0, 40)}.wav`;
    // Not in the document, so this click does not reach the switch's listener.
    link.click();
  };
  element("instruction").parentElement.ariaLive = "polite";
  setText("instruction", "Saving:");
  offer(["Saving", () => {}]);
  send();
}

async function play() {
  const audio = new Audio();
  let isOver = false;
  const stop = (...message) => {
    if (isOver) return;
    isOver = true;
    audio.pause();
    URL.revokeObjectURL(audio.src);
    ready(...message);
  };
  audio.onended = () => stop();
  show("Playing:", progress.last.prompt);
  tell("");
  offer(["Stop playing", () => stop()]);
  try {
    // Fetched whole: a player would hold the connection open for the length of the take.
    audio.src = URL.createObjectURL(await (await fetch("last.wav")).blob());
    if (!isOver) await audio.play();
  } catch {
    stop("The take could not be played.", true);
  }
}

function confirmFinish() {
  show("Everything that you recorded is saved.", "Finish for now?");
  tell("");
  offer(["Go back", () => ready()], ["Yes, finish", finish]);
}

async function finish() {
  offer();
  microphone.close();
  // A recorder that does not answer has stopped already.
  await request("finish", { method: "POST" }).catch(() => {});
  show("You can close this page. To record more, run the same command again.", "Finished.");
}

async function start() {
  try {
    progress = await request("progress");
  } catch (error) {
    tell(error.message, true);
    return offer(["Try again", start]);
  }
  ready();
}

addEventListener("beforeunload", (event) => {
  if (holdsTake) event.preventDefault();
});
start();
