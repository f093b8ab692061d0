// A transcript as text: the answer on each side, and a request's messages.

import { element, fold, paged, withProperties } from "./dom.js";
import { chips, counted } from "./format.js";

const LONGEST_UNFOLDED = 1500;
const MESSAGES_A_PAGE = 20;

export function answer(title, side, explanations) {
  const isEmpty = !(side.content.length || side.reasoning.length || side.calls.length || side.error || side.note);
  const usage = side.tokens_out !== null && `${side.tokens_in ?? "?"} tokens in, ${side.tokens_out} out`;
  return element(
    ".card.stack",
    element("h4", title),
    side.reasoning.length && labelled("reasoning", element("pre.reasoning", marked(side.reasoning, explanations))),
    side.content.length && labelled("text", element("pre", marked(side.content, explanations))),
    side.calls.map(call),
    side.error && labelled("error", element("pre.bad", side.error)),
    side.note && element("p.faint", side.note),
    isEmpty && element("p.faint", "No text."),
    side.choices > 1 && element("p.faint", `This is the first of ${side.choices} choices. The raw events hold all.`),
    element("p.faint", [side.finish && `Finish: ${side.finish}`, usage].filter(Boolean).join(" · ")),
  );
}

export function request(title, shown, repairs, explanations) {
  const newestFirst = shown.messages.map((message, index) => ({ ...message, number: index + 1 })).reverse();
  return element(
    ".card.stack",
    element(".line", element("h4", title), chips(repairs, explanations)),
    shown.messages.length > 1 && element("p.faint", `${shown.messages.length} messages, the last one first.`),
    paged(newestFirst, MESSAGES_A_PAGE, "earlier messages", message),
    shown.tools.length && fold(counted(shown.tools.length, "tool"), () => element("pre", shown.tools.join(", "))),
    fold("Other fields", () => element("pre", shown.fields)),
  );
}

function message({ number, role, text, reasoning, calls }) {
  return labelled(`${number} · ${role}`, reasoning && long("pre.reasoning", reasoning), long("pre", text), calls.map(call));
}

function call({ name, arguments: given }) {
  return labelled("call", element("pre", element("b", name), " ", given));
}

function labelled(label, ...children) {
  return element("div", element(".label", label), children);
}

function marked(segments, explanations) {
  return segments.map(({ text, repair }) => {
    if (!repair) return text;
    const mark = withProperties(element("mark", text), { title: explanations[repair] });
    mark.dataset.repair = repair;
    return mark;
  });
}

// A question often comes at the very end of a long message, so both ends stay in view.
function long(spec, text) {
  if (text.length <= LONGEST_UNFOLDED) return element(spec, text);
  const edge = LONGEST_UNFOLDED / 3;
  const button = element("button", `Show ${counted(text.length - 2 * edge, "more character")}`);
  const node = element(spec, text.slice(0, edge), "\n", button, "\n", text.slice(-edge));
  button.onclick = () => node.replaceChildren(text);
  return node;
}
