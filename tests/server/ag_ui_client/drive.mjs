// Holds one HttpAgent. Each line of input is a run: `{ add, replace, state, run }`, all optional.
// For each it prints the events that came, and what the agent then holds.

import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const [url, bearer, threadId] = process.argv.slice(2);
const agent = new HttpAgent({ url, threadId, headers: { Authorization: `Bearer ${bearer}` } });

for await (const line of createInterface({ input: process.stdin })) {
  const { add = [], replace, state, run } = JSON.parse(line);
  if (replace) agent.setMessages(replace);
  if (state) agent.setState(state);
  agent.addMessages(add);
  const events = [];
  let error = null;
  try {
    await agent.runAgent(run, { onEvent: ({ event }) => void events.push(event) });
  } catch (thrown) {
    error = thrown.message;
  }
  console.log(JSON.stringify({ events, error, messages: agent.messages, state: agent.state }));
}
