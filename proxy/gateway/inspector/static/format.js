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
  const words = outcomeWords(row);
  if (!row.status) return element("b", words);
  if (hasFailed(row) || row.stayed_useless) return element("b.bad", words);
  return element(row.is_whole ? "b.good" : "b.cut", words);
}

export function outcomeWords(row) {
  if (!row.status) return "running";
  if (row.status === 499) return "client left";
  if (hasFailed(row)) return row.status === 200 ? "failed in the stream" : `${row.status} failed`;
  if (row.stayed_useless) return `${row.finish}, and no second try helped`;
  return row.finish ?? String(row.status);
}

export function figures(row) {
  const { tokens, cached } = row.prompt;
  return [
    new Date(row.at * 1000).toLocaleTimeString(),
    duration(row.seconds),
    row.first_token !== null && `first token after ${duration(row.first_token)}`,
    row.tokens_out !== null && `${row.tokens_in ?? "?"} in, ${row.tokens_out} out`,
    tokens !== null && cached !== null && `${tokens - cached} read, ${cached} cached`,
    row.tokens_per_second && `written at ${Math.round(row.tokens_per_second)} tokens/s`,
  ].filter(Boolean).join(" · ");
}

export function cacheMiss({ prompt }) {
  if (!prompt.cause) return "";
  if (prompt.read_again === null) return `Since request ${prompt.earlier_request}, ${prompt.cause}.`;
  return `${counted(prompt.read_again, "token")} of request ${prompt.earlier_request} were read again: ${prompt.cause}.`;
}

export function chips(repairs, explanations) {
  return repairs.map((name) => withProperties(element("span.chip", name), { title: explanations[name] ?? "" }));
}
