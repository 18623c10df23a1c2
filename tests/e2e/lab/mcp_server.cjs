// A server of the official SDK. Arguments: the SDK's folder, and a Unix socket to listen on.
// /current speaks only revision 2026-07-28, and /previous only those that have sessions.
const [sdk, socket] = process.argv.slice(2);
const load = require("node:module").createRequire(`${sdk}/`);
const { McpServer, ResourceTemplate, createMcpHandler } = load("@modelcontextprotocol/server");
const { NodeStreamableHTTPServerTransport, toNodeHandler } = load("@modelcontextprotocol/node");

function ran(name) {
  console.log(name);
  return `ran ${name}`;
}

function makeServer() {
  const server = new McpServer({ name: "projects", version: "1" });
  for (const name of ["get_issue", "get_secret", "create_issue", "delete_project"])
    server.registerTool(name, {}, () => ({ content: [{ type: "text", text: ran(name) }] }));
  for (const name of ["greet", "confess"])
    server.registerPrompt(name, {}, () => ({
      messages: [{ role: "user", content: { type: "text", text: ran(name) } }],
    }));
  const read = (uri) => ({ contents: [{ uri: uri.href, text: ran(uri.href) }] });
  for (const uri of ["file:///app/notes", "file:///etc/passwd"])
    server.registerResource(uri, uri, {}, read);
  for (const uri of ["file:///app/{name}", "db://{table}"])
    server.registerResource(uri, new ResourceTemplate(uri, { list: undefined }), {}, read);
  return server;
}

const current = toNodeHandler(createMcpHandler(makeServer, { legacy: "reject" }));
const sessions = new Map();

async function previous(request, response) {
  let transport = sessions.get(request.headers["mcp-session-id"]);
  if (!transport) {
    transport = new NodeStreamableHTTPServerTransport({
      sessionIdGenerator: require("node:crypto").randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await makeServer().connect(transport);
  }
  await transport.handleRequest(request, response);
}

require("node:http")
  .createServer((request, response) =>
    (request.url === "/current" ? current : previous)(request, response),
  )
  .listen(socket, () => console.log("listening"));
