// The open request. Each part is redrawn only when its own data changes, so that folds stay open while a stream runs.

import { answer, request } from "./conversation.js";
import { byId, element, fold, update, withProperties } from "./dom.js";
import { rawEvents } from "./events.js";
import { cacheMiss, figures, outcome } from "./format.js";

const CULPRITS = { client: "The request is at fault", engine: "The engine is at fault", wiremend: "wiremend ended it" };
const PARTS = ["title", "summary", "cache", "error", "answers", "repairs", "requests", "raw"];

const parts = Object.fromEntries(PARTS.map((name) => [name, withProperties(element(".stack"), { id: `detail-${name}` })]));
byId("detail").append(element(".stack", Object.values(parts)));

// `open` is what is known of the request: its `row`, and its `transcript` and `capture` if the text was kept.
export function showDetail(open, state) {
  const { id, row, transcript } = open;
  const { explanations } = state;
  const failure = transcript?.failure ?? row?.error;
  const forwarded = transcript?.attempts.map(({ request: sent, endpoint, request_repairs, was_sent }) => [sent, endpoint, request_repairs, was_sent]);
  update(parts.title, [id, Boolean(row), Boolean(transcript)], () => title(open));
  update(parts.summary, [id, row], () => row && summary(row));
  update(parts.cache, [id, row?.prompt, transcript?.difference], () => row?.prompt.cause && cache(row, transcript?.difference));
  update(parts.error, [id, failure], () => failure && error(failure));
  update(parts.answers, [id, transcript?.attempts, transcript?.client, row?.has_text, row?.status, state.inspect], () =>
    transcript ? answers(transcript, row, explanations) : id && whyNoText(row, state));
  update(parts.repairs, [id, row?.repairs, row?.status], () => row && repairs(row, explanations));
  update(parts.requests, [id, forwarded], () => transcript && requests(transcript, explanations));
  update(parts.raw, [id, transcript?.is_done], () => transcript && fold("Raw events", () => rawEvents(open.capture, explanations)));
}

function title(open) {
  if (!open.id) return element("p.faint", "Choose a request to read it.");
  const button = withProperties(element("button", "Export for wiremend replay"), { id: "export", onclick: () => save(open) });
  return element(
    ".line",
    withProperties(element("a.back", "← All requests"), { href: "#" }),
    element("h2", open.row ? `Request ${open.row.number}` : "Request not found"),
    withProperties(element("a", "Link"), { href: `#${open.id}` }),
    open.transcript && button,
  );
}

function summary(row) {
  return element(".line", outcome(row), row.model, element("span.faint", `${row.path} · ${figures(row)}`));
}

function cache(row, difference) {
  const sides = difference && Object.entries(difference).map(([when, text]) => element("div", element(".label", when), element("pre", text)));
  return element(".card.stack", element("h4.cut", cacheMiss(row)), sides);
}

function error({ code, culprit, status, message }) {
  const words = message ?? "The message is in the engine's words, which may quote the prompt, so it is kept only with --inspect.";
  return element(".card.failed.stack", element("h4.bad", `${blame(culprit, status)} (${code})`), element("pre", words));
}

function blame(culprit, status) {
  if (culprit !== "engine" || status >= 500) return CULPRITS[culprit];
  return [401, 403].includes(status) ? "The engine refused the key" : "The engine refused the request";
}

function whyNoText(row, state) {
  if (!row) return element("p.note", "It is from before a restart, or too long ago.");
  if (!state.inspect) return element("p.note", "Prompts and answers are not kept. Start wiremend with --inspect to read them here.");
  if (row.has_text) return element("p.faint", "Loading…");
  if (row.had_text) return element("p.note", "Its text is gone: newer requests have taken its place.");
  return element("p.note", "Its text was not kept: it was refused before it was read, or came while --inspect was off.");
}

function answers({ attempts, client, is_complete }, row, explanations) {
  const hasLeft = row?.status === 499;
  const said = attempts.map((attempt, index) => {
    const which = attempts.length > 1 ? ` (attempt ${index + 1}: ${attempt.purpose})` : "";
    const note = hasLeft && index === attempts.length - 1 ? "The client left, so wiremend hung up." : attempt.note;
    return answer(`${attemptTitle(attempt, hasLeft)}${which}`, { ...attempt, note }, explanations);
  });
  return [
    !is_complete && element("p.note", "This exchange is larger than a capture may be, so its end is missing here."),
    element(".sides", said.length && element(".stack", said), answer("The client got", client, explanations)),
  ];
}

function attemptTitle({ was_sent, status }, hasLeft) {
  if (!was_sent) return "The engine could not be reached";
  if (!status) return "The engine had not answered";
  return hasLeft ? "Read from the engine until the client left" : "The engine said";
}

function repairs(row, explanations) {
  const items = row.repairs.map((name) => element("li", element("span.chip", name), " ", explanations[name]));
  const none = row.status === 200 && !row.error && !row.stayed_useless ? "None was needed." : "None was made.";
  return [
    element("h3", "Repairs"),
    items.length ? element("ul", items) : element("p.faint", none),
    row.stayed_useless && element("p.bad", "The model was asked again, and no try helped."),
  ];
}

function requests({ request: sent, attempts }, explanations) {
  const forwarded = attempts.map(({ request: changed, endpoint, request_repairs, was_sent }, index) => {
    const name = `${was_sent ? "As forwarded to" : "Never sent to"} ${endpoint}${attempts.length > 1 ? ` (attempt ${index + 1})` : ""}`;
    if (!changed) return element(".card", element("h4", name), element("p.faint", "Unchanged, byte for byte."));
    return request(name, changed, request_repairs, explanations);
  });
  return [
    element("h3", "Request"),
    element(".sides", request(sent.is_translated ? "From the client, shown as chat messages" : "As the client sent it", sent, [], explanations), forwarded.length && element(".stack", forwarded)),
  ];
}

// From memory, so that the file is what is on screen, whatever has become of the proxy.
function save({ id, capture }) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(capture)], { type: "application/json" }));
  withProperties(element("a"), { href, download: `wiremend-capture-${id}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
