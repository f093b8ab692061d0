// Words and figures for one request's summary.

import { element, withProperties } from "./dom.js";

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 10 ? `${seconds.toFixed(1)} s` : age(seconds);
}

export function age(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

export function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

export function hasFailed(row) {
  return Boolean(row.error) || row.status >= 400;
}

export function outcome(row) {
  if (!row.status) return element("b", "running");
  if (row.status === 499) return element("b.bad", "client left");
  if (hasFailed(row)) return element("b.bad", row.status === 200 ? "failed in the stream" : `${row.status} failed`);
  return element("b.good", row.finish ?? String(row.status));
}

export function figures(row) {
  const writing = row.seconds - (row.first_token ?? 0);
  return [
    new Date(row.at * 1000).toLocaleTimeString(),
    duration(row.seconds),
    row.tokens_out !== null && `${row.tokens_in ?? "?"} in, ${row.tokens_out} out`,
    row.tokens_out > 1 && writing > 0 && `${Math.round(row.tokens_out / writing)} tokens/s`,
  ].filter(Boolean).join(" · ");
}

export function chips(repairs, explanations) {
  return repairs.map((name) => withProperties(element("span.chip", name), { title: explanations[name] ?? "" }));
}
