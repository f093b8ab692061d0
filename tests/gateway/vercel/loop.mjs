// node loop.mjs BASE_URL MODEL: runs a tool loop with Vercel's AI SDK, and prints what it saw.
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { jsonSchema, stepCountIs, streamText, tool } from "ai";

const [baseURL, model] = process.argv.slice(2);
const asked = [];
const weather = tool({
  inputSchema: jsonSchema({ type: "object", properties: { city: { type: "string" } } }),
  execute: async (input) => (asked.push(input), "12"),
});
const result = streamText({
  model: createOpenAICompatible({ name: "local", baseURL })(model),
  prompt: "Weather in Oslo?",
  tools: { weather },
  stopWhen: stepCountIs(2),
  onError: ({ error }) => (console.error(error), process.exit(1)),
});
await result.consumeStream();
const steps = await result.steps;
const finishes = steps.map((step) => step.finishReason);
console.log(JSON.stringify({ asked, text: steps.at(-1).text, finishes, reasoning: steps[0].reasoningText }));
