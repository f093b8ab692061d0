// Polls the proxy's state, and owns it and the open request. The other modules only draw.

import { showDetail } from "./detail.js";
import { byId, element, update } from "./dom.js";
import { age, counted } from "./format.js";
import { showList } from "./list.js";

const POLL_MS = 1000;
const TIMEOUT_MS = 3000;
const PAGE = location.origin + location.pathname; // without a login that the address may hold, which fetch refuses

let state = null;
let heardAt = Date.now();
let open = { id: location.hash.slice(1) };

async function get(path, timeout) {
  const response = await fetch(`${PAGE}/${path}`, { signal: AbortSignal.timeout(timeout) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

async function poll() {
  try {
    state = await get("state", TIMEOUT_MS);
    heardAt = Date.now();
    showStale(false);
    draw();
    loadOpen();
  } catch {
    showStale(true);
  }
  setTimeout(poll, POLL_MS);
}

async function loadOpen() {
  const wanted = open;
  if (!wanted.row?.has_text || wanted.transcript?.is_done || wanted.isFinal || wanted.isLoading) return;
  const hasEnded = wanted.row.status > 0;
  wanted.isLoading = true;
  try {
    Object.assign(wanted, await get(`requests/${wanted.id}`, 10 * TIMEOUT_MS), { isFinal: hasEnded });
    draw();
  } catch {
    // The next poll tries again, or shows that the proxy is gone.
  }
  wanted.isLoading = false;
}

function draw() {
  if (!state) return;
  open.row = state.requests.find((row) => row.id === open.id) ?? open.row;
  const isEmpty = !(state.requests.length || open.id);
  byId("welcome").hidden = !isEmpty;
  byId("panes").hidden = isEmpty;
  byId("version").textContent = state.version;
  document.body.classList.toggle("open", Boolean(open.id));
  if (isEmpty) showWelcome();
  byId("engines").replaceChildren(...state.engines.map(engine));
  showList(state, open.id);
  showDetail(open, state);
}

function engine({ name, state: word, since, restarts, gpu_layers }) {
  const kind = ["ready", "answering"].includes(word) ? ".good" : ["stopped", "starting", "checking"].includes(word) ? "" : ".bad";
  const more = [`for ${age(state.now - since)}`, restarts && counted(restarts, "restart"), gpu_layers && `${gpu_layers} layers on the GPU`];
  return element("li.line", name, element(`b${kind}`, word), element("span.faint", more.filter(Boolean).join(" · ")));
}

function showStale(isStale) {
  byId("stale").hidden = !isStale;
  byId("stale").textContent = `wiremend does not answer. What you see is ${age((Date.now() - heardAt) / 1000)} old.`;
  document.body.classList.toggle("stale", isStale);
}

function showWelcome() {
  const base = `${PAGE.replace(/\/_wiremend\/ui$/, "")}/v1`;
  const key = state.has_keys ? ` -H "Authorization: Bearer $YOUR_KEY"` : "";
  const body = JSON.stringify({ model: "default", messages: [{ role: "user", content: "Hello" }] });
  update(byId("base-url"), base, () => base);
  update(byId("example"), key, () => `curl ${base}/chat/completions${key} \\\n  -d '${body}'`);
  byId("no-text-hint").hidden = state.inspect;
}

addEventListener("hashchange", () => {
  open = { id: location.hash.slice(1) };
  byId("detail").scrollTop = 0;
  draw();
  loadOpen();
});
byId("filters").addEventListener("input", draw);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("requests").addEventListener("pointerleave", draw);
poll();
