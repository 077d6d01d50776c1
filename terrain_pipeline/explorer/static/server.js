// Requests to the Python side.

async function post(path, body) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, { ...request, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer: start terrain explore again.");
  });
  if (!response.ok) throw new Error(`The server refused the request: ${response.statusText}`);
  if (response.headers.get("Content-Type") !== "application/json") return response;
  const answer = await response.json();
  if (answer.error) throw new Error(answer.error);
  return answer;
}

/** The header of a packet, with its `heights`. */
export async function fetchTile(choice) {
  const bytes = await (await post("tile", choice)).arrayBuffer();
  const length = new DataView(bytes).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(new Uint8Array(bytes, 4, length)));
  return { ...header, heights: new Float32Array(bytes, 4 + length) };
}

export const fetchFit = (generator) => post("fit", { generator });

export async function download(choice, format) {
  const response = await post("download", { ...choice, format });
  const link = document.createElement("a");
  link.download = response.headers.get("Content-Disposition").split('"')[1];
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/**
 * Runs one job at a time, and of those that arrive meanwhile only the last.
 *
 * A job of another `lane` need not wait, so that leaving a slow generator takes no time. A result
 * is dropped once its lane is left, or a later one has been shown.
 */
export class Latest {
  #running = new Set();
  #waiting = null;
  #last = null;
  #asked = 0;
  #shown = 0;

  constructor(onBusy, onError) {
    Object.assign(this, { onBusy, onError });
  }

  ask(lane, work, show) {
    this.#waiting = this.#last = { lane, work, show, number: ++this.#asked };
    this.#next();
  }

  async #next() {
    const job = this.#waiting;
    this.onBusy(this.#shown < this.#asked);
    if (!job || this.#running.has(job.lane)) return;
    this.#waiting = null;
    this.#running.add(job.lane);
    try {
      const result = await job.work();
      if (job.lane === this.#last.lane && job.number > this.#shown) job.show(result);
    } catch (error) {
      if (job === this.#last) this.onError(error);
    }
    this.#shown = Math.max(this.#shown, job.number);
    this.#running.delete(job.lane);
    // Waiting for a frame keeps the requests to the rate at which they can be drawn.
    requestAnimationFrame(() => this.#next());
  }
}
