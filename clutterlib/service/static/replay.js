// Sends a recording through the service's WebSocket, as a radar would. docs/serving.md has the protocol.
import { request } from "./common.js";

const HEADER_BYTES = 16;
const SAMPLE_BYTES = 8;
const TICK_MS = 100;
const NORMAL_CLOSURE = 1000;

// The answer of /v1/replay is a line of JSON, and then the samples.
export async function recordingIn(response) {
  const bytes = new Uint8Array(await response.arrayBuffer());
  const lineEnd = bytes.indexOf(10);
  return { ...JSON.parse(new TextDecoder().decode(bytes.subarray(0, lineEnd))), samples: bytes.subarray(lineEnd + 1) };
}

async function openSocket() {
  const { ticket } = await (await request("v1/ticket", { method: "POST" })).json();
  const url = new URL("v1/stream", location.origin + location.pathname);
  return new WebSocket(url.href.replace(/^http/, "ws"), ["clutterlib", ticket]);
}

class Sender {
  sentBytes = 0;
  takenBytes = 0;
  storedPulses = 0; // that have been sent
  duePulses = 0; // by the clock, which skips a recording's gaps

  constructor(socket, { opening, stretches, samples }, aheadBytes) {
    Object.assign(this, { socket, samples, aheadBytes, prf: opening.prf, pulseBytes: opening.cells * SAMPLE_BYTES });
    this.stretches = stretches.map(([first, count]) => ({ first, count }));
  }

  get isDone() {
    return this.storedPulses * this.pulseBytes >= this.samples.length;
  }

  advance(seconds) {
    this.duePulses = Math.min(this.duePulses + seconds * this.prf, this.samples.length / this.pulseBytes);
    while (this.#sendFrame());
  }

  #sendFrame() {
    const [stretch] = this.stretches;
    const room = (this.aheadBytes - (this.sentBytes - this.takenBytes) - HEADER_BYTES) / this.pulseBytes;
    const pulses = Math.floor(Math.min(this.duePulses - this.storedPulses, stretch?.count ?? 0, this.prf, room));
    if (pulses < 1) return false;
    const frame = new Uint8Array(HEADER_BYTES + pulses * this.pulseBytes);
    const header = new DataView(frame.buffer);
    header.setBigUint64(0, BigInt(stretch.first), true);
    header.setBigUint64(8, BigInt(this.takenBytes), true);
    frame.set(this.samples.subarray(this.storedPulses * this.pulseBytes, (this.storedPulses + pulses) * this.pulseBytes), HEADER_BYTES);
    this.socket.send(frame);
    this.sentBytes += frame.length;
    this.storedPulses += pulses;
    stretch.first += pulses;
    stretch.count -= pulses;
    if (!stretch.count) this.stretches.shift();
    return true;
  }
}

// Resolves once the service has sent its last update. `signal` ends the stream early, but in good order.
export async function replay(recording, options, { speed, signal, onReady, onUpdate }) {
  const socket = await openSocket();
  let sender;
  let cause;
  let hasEnded = false;
  let lastTick;

  function tick() {
    if (!sender || hasEnded || socket.readyState !== WebSocket.OPEN) return;
    const now = performance.now();
    sender.advance((speed() * (now - lastTick)) / 1000);
    lastTick = now;
    hasEnded = sender.isDone || signal.aborted;
    if (hasEnded) socket.send(JSON.stringify({ type: "end" }));
  }

  const timer = setInterval(tick, TICK_MS);
  socket.onopen = () => socket.send(JSON.stringify({ ...recording.opening, ...options }));
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.type === "error") cause = message.error;
    if (message.type === "ready") {
      sender = new Sender(socket, recording, message.ahead_bytes);
      lastTick = performance.now();
      onReady(message);
    }
    if (message.type === "update") {
      sender.takenBytes = message.taken_bytes;
      onUpdate(message);
    }
  };
  const { code } = await new Promise((resolve) => (socket.onclose = resolve));
  clearInterval(timer);
  if (code !== NORMAL_CLOSURE) throw new Error(cause ?? `The connection to the service was lost (code ${code}).`);
}
