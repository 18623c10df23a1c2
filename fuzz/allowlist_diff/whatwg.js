// Prints the scheme and host of each line of input, or an empty line if it is not a URL.
"use strict";

function parse(line) {
  try {
    const url = new URL(line);
    return `${url.protocol.slice(0, -1)} ${url.hostname}`;
  } catch {
    return "";
  }
}

const lines = require("fs").readFileSync(0, "utf8").split("\n").slice(0, -1);
process.stdout.write(lines.map((line) => parse(line) + "\n").join(""));
