# One remote MCP server, with the login that `keyhole login mcp=URL` has stored.
host:
  hint: "give the server's whole URL"
  several: true
credential:
  required: true
  login:
    name: "mcp={host}"
  to:
    - "GET,POST,DELETE {endpoint}"
    - "GET,POST,DELETE {url}/"
