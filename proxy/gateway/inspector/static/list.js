// The list of requests. Each row keeps its element for as long as it is listed, so focus and clicks are never lost.

import { byId, element, update, withProperties } from "./dom.js";
import { cacheMiss, chips, counted, figures, hasFailed, outcome, outcomeWords } from "./format.js";

const items = new Map();

export function showList(state, openId) {
  showConversations(state.requests);
  const list = byId("requests");
  const listed = new Set(state.requests.map((row) => row.id));
  for (const [id, item] of items) {
    if (!listed.has(id)) {
      item.remove();
      items.delete(id);
    }
  }
  // Under the pointer, a new row would push aside the one that is about to be clicked.
  const holdsStill = list.matches(":hover") && matchMedia("(hover: hover)").matches;
  let next = list.firstChild;
  for (const row of state.requests) {
    if (!items.has(row.id)) {
      if (holdsStill) continue;
      items.set(row.id, element("li", withProperties(element("a"), { href: `#${row.id}` })));
      list.insertBefore(items.get(row.id), next);
    }
    const item = items.get(row.id);
    next = item.nextSibling;
    item.hidden = !isWanted(row);
    item.firstChild.ariaCurrent = row.id === openId ? "true" : null;
    update(item.firstChild, row, () => summary(row, state.explanations));
  }
  byId("counts").textContent = counts(state);
}

function isWanted(row) {
  if (byId("only-repaired").checked && !row.repairs.length) return false;
  if (byId("only-failed").checked && !hasFailed(row) && !row.stayed_useless) return false;
  const chosen = byId("conversation").value;
  if (chosen && chosen !== String(row.prompt.conversation)) return false;
  const { asked, answered, tools, repairs, status, error } = row;
  const shown = [outcomeWords(row), origin(row), figures(row), cacheMiss(row)];
  const text = [asked, answered, tools, repairs, status, error?.code, error?.message, ...shown].join(" ").toLowerCase();
  return byId("search").value.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

function summary(row, explanations) {
  const tools = row.tools.join(", ") + (row.more_tools ? ` and ${row.more_tools} more` : "");
  const result = row.answered || row.error?.message || tools;
  return [
    element(".line", outcome(row), row.tools.length && element("code", tools), chips(row.repairs, explanations)),
    row.asked && element(".preview", row.asked),
    (row.answered || row.error) && element(".preview.faint", `→ ${result || row.error.code}`),
    element(".preview.faint", origin(row)),
    element(".faint", figures(row)),
    row.prompt.cause && element(".cut", cacheMiss(row)),
  ];
}

function origin({ number, prompt, model, path }) {
  return [`request ${number}`, prompt.conversation && `conversation ${prompt.conversation}`, model, path].filter(Boolean).join(" · ");
}

// The menu is left alone while it is in use, since a new option would close it.
function showConversations(rows) {
  const menu = byId("conversation");
  if (document.activeElement === menu) return;
  const sizes = new Map();
  for (const { prompt } of rows) {
    if (prompt.conversation) sizes.set(prompt.conversation, (sizes.get(prompt.conversation) ?? 0) + 1);
  }
  const chosen = menu.value;
  const options = [...sizes].map(([number, size]) => [number, `Conversation ${number} (${counted(size, "request")})`]);
  update(menu, options, () => [["", "All conversations"], ...options].map(([value, text]) => new Option(text, value)));
  menu.value = sizes.has(Number(chosen)) ? chosen : "";
  menu.hidden = !sizes.size;
}

function counts(state) {
  const visible = [...items.values()].filter((item) => !item.hidden).length;
  const waiting = state.requests.length - items.size;
  const repairs = Object.entries(state.repairs).map(([name, count]) => `${name} ${count}`);
  return [
    `${visible} of ${counted(state.total, "request")}.`,
    waiting > 0 && `${waiting} new; move the pointer away to see them.`,
    state.total > state.requests.length && `Only the last ${state.requests.length} are kept.`,
    repairs.length && `Repairs so far: ${repairs.join(", ")}.`,
  ].filter(Boolean).join(" ");
}
