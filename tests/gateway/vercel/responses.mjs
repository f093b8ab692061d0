// node responses.mjs BASE_URL MODEL: two turns over Responses with the SDK's defaults, which refer to stored items.
import { createOpenAI } from "@ai-sdk/openai";
import { jsonSchema, stepCountIs, streamText, tool } from "ai";

const [baseURL, name] = process.argv.slice(2);
const model = createOpenAI({ baseURL, apiKey: "x" })(name);
const inputSchema = jsonSchema({ type: "object", properties: { city: { type: "string" } } });
const tools = { weather: tool({ inputSchema, execute: async () => "12" }) };
const onError = ({ error }) => (console.error(error), process.exit(1));
const messages = [];
for (const content of ["Weather in Oslo?", "And tomorrow?"]) {
  messages.push({ role: "user", content });
  const result = streamText({ model, messages, tools, stopWhen: stepCountIs(3), onError });
  await result.consumeStream();
  messages.push(...(await result.responseMessages));
  console.log(await result.text);
}
