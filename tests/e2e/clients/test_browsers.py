"""Playwright and Chromium in the sandbox, with no flag that concerns certificates."""

import json

import pytest

from lab import HOST, OTHER_HOST, http1
from lab.programs import installation_of

pytestmark = pytest.mark.heavy

SCRIPT = f"""
const [library, executablePath] = process.argv.slice(2);
const page = "<button onclick='this.textContent = 6 * 7'>press</button>";
const answer = (_, reply) => reply.setHeader("Content-Type", "text/html").end(page);
const pair = {{ key: require("fs").readFileSync("own"), cert: require("fs").readFileSync("own") }};
require("http").createServer(answer).listen(5173, "localhost");
require("https").createServer(pair, answer).listen(5174, "localhost");

(async () => {{
    const browser = await require(library).chromium.launch({{ executablePath }});
    const tab = await browser.newPage();
    await tab.goto("http://localhost:5173/");
    await tab.click("button");
    const seen = {{ button: await tab.textContent("button") }};
    seen.allowed = await (await tab.goto("https://{HOST}/")).text();
    seen.refused = (await tab.goto("https://{OTHER_HOST}/")).status();
    seen.untrusted = await tab.goto("https://localhost:5174/").catch((error) => error.message);
    await browser.close();
    console.log(JSON.stringify(seen));
    process.exit();
}})();
"""
SELF_SIGNED = """
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \\
        -addext subjectAltName=DNS:localhost -keyout own -out own 2>/dev/null
"""


@pytest.mark.parametrize("browser", ["chromium", "chromium-headless-shell"])
def test_playwright_tests_a_dev_server_and_loads_an_allowed_site(
    programs, keyhole, policy, origin, browser
):
    policy.allow(HOST)
    origin.routes["/"] = http1.reply(b"hello", {"Content-Type": "text/plain"})
    programs.write("test.cjs", SCRIPT)
    folder = installation_of("playwright-core")
    script = f"{SELF_SIGNED} node test.cjs {folder}/node_modules/playwright-core $(which {browser})"
    result = keyhole.run("sh", "-ec", script, flags=["--share", folder])
    assert result.returncode == 0, result.stderr
    seen = json.loads(result.stdout)
    assert "ERR_CERT_AUTHORITY_INVALID" in seen.pop("untrusted")
    assert seen == {"button": "42", "allowed": "hello", "refused": 403}
