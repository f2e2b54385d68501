// Writes and finds an entry with the TypeScript SDK's client, and prints what came back.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

async function connect(token) {
  const client = new Client({ name: "test", version: "1" });
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(process.argv[2]), { requestInit }));
  return client;
}

const client = await connect(process.env.TOKEN);
const { tools } = await client.listTools();
await client.callTool({ name: "create_entry", arguments: { content: "Retries back off." } });
const found = await client.callTool({ name: "search_entries", arguments: { query: "retries" } });
await client.close();

const refusal = await connect("wrong").then(() => null, (error) => error.code);
const names = tools.map((tool) => tool.name);
console.log(JSON.stringify({ tools: names, found: found.structuredContent, refusal }));
