// The second view: the raw events, engine beside client.

import { element, paged } from "./dom.js";
import { chips } from "./format.js";

const EVENTS_A_PAGE = 200;

export function rawEvents(capture, explanations) {
  const steps = capture.steps.filter((step) => step.engine || step.client || step.repairs.length);
  const heading = element(".events", element("h4", "From the engine"), element("h4", "To the client"));
  return [heading, paged(steps, EVENTS_A_PAGE, "events", (step) => row(step, capture, explanations))];
}

function row({ engine, client, repairs, attempt }, capture, explanations) {
  const fromEngine = engine.shown ?? engine;
  const toClient = client === fromEngine ? element("span.faint", "the same") : client.trim() || element("span.faint", "held or left out");
  const notes = [capture.attempts.length > 1 && element("span.faint", `attempt ${attempt + 1}`), chips(repairs, explanations)];
  return element(".events", element("pre", fromEngine.trim()), element("pre", toClient), element(".line", notes));
}
