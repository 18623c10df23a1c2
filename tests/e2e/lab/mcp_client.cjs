// A client of the official SDK. Arguments: the SDK's folder, then the URLs of MCP endpoints.
// For each it prints a line of JSON, with what it was shown and what each attempt gave.
const [sdk, ...urls] = process.argv.slice(2);
const load = require("node:module").createRequire(`${sdk}/`);
const { Client, StreamableHTTPClientTransport } = load("@modelcontextprotocol/client");

const refused = (error) => `${error.code} ${error.message}`;

async function visit(url) {
  const client = new Client({ name: "a", version: "1" }, { versionNegotiation: { mode: "auto" } });
  const headers = process.env.KEY ? { Authorization: `Bearer ${process.env.KEY}` } : {};
  const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });
  await client.connect(transport);
  const seen = {
    revision: client.getNegotiatedProtocolVersion(),
    tools: (await client.listTools()).tools.map((each) => each.name),
    prompts: (await client.listPrompts()).prompts.map((each) => each.name),
    resources: (await client.listResources()).resources.map((each) => each.uri),
    templates: (await client.listResourceTemplates()).resourceTemplates.map((each) => each.name),
  };
  for (const name of ["get_secret", "delete_project", "get_issue"])
    seen[name] = await client.callTool({ name }).then((got) => got.content[0].text, refused);
  for (const name of ["confess", "greet"])
    seen[name] = await client
      .getPrompt({ name })
      .then((got) => got.messages[0].content.text, refused);
  for (const uri of ["file:///app/%2e%2e/etc/passwd", "file:///app/é"])
    seen[uri] = await client.readResource({ uri }).then((got) => got.contents[0].text, refused);
  const watch = (uri) =>
    transport.sessionId
      ? client.subscribeResource({ uri })
      : client.listen({ resourceSubscriptions: [uri] });
  seen.watch = await watch("file:///etc/passwd").catch(refused);
  await transport.terminateSession();
  await client.close();
  console.log(JSON.stringify(seen));
}

(async () => {
  for (const url of urls) await visit(url);
})();
