"""General HTTP clients trust the run's CA with no flag, send a key, and can read a refusal."""

import pytest

from lab import HOST, OTHER_HOST, http1

NODE = """
for (const url of process.argv.slice(2)) {
    const reply = await fetch(url, {headers: {"X-Api-Key": process.env.KEY}});
    console.log(await reply.text());
}
"""
PYTHON = """
import os, sys, urllib.request
for url in sys.argv[1:]:
    request = urllib.request.Request(url, headers={"X-Api-Key": os.environ["KEY"]})
    try:
        print(urllib.request.urlopen(request).read().decode())
    except urllib.error.HTTPError as error:
        print(error)
"""
JAVA = """
import java.net.URI;
import java.net.http.*;

class Fetch {
    public static void main(String[] urls) throws Exception {
        var client = HttpClient.newHttpClient();
        for (String url : urls) {
            var request = HttpRequest.newBuilder(URI.create(url))
                .header("X-Api-Key", System.getenv("KEY")).build();
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}
"""
CURL = 'curl --silent --show-error %s --header "X-Api-Key: $KEY" "$@"'
CLIENTS = {
    "curl-http1": (["sh", "fetch.sh"], CURL % "--http1.1"),
    "curl-http2": (["sh", "fetch.sh"], CURL % "--http2"),
    "node": (["node", "fetch.mjs"], NODE),
    "urllib": (["python3", "fetch.py"], PYTHON),
    "java": (["java", "-XX:TieredStopAtLevel=1", "Fetch.java"], JAVA),
}


@pytest.mark.parametrize("command, source", CLIENTS.values(), ids=CLIENTS)
def test_the_key_reaches_its_host_and_a_refusal_is_readable(
    programs, policy, origin, command, source
):
    secret = policy.secret()
    origin.routes["/"] = http1.reply(b"hello")
    programs.write(command[-1], source)

    output = programs.run(*command, f"https://{HOST}/", f"https://{OTHER_HOST}/")
    assert output.startswith("hello")
    assert origin.only_request["X-Api-Key"] == secret.value
    assert "keyhole" in output and "not-allowed" in output
