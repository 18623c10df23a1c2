"""The other clients of the npm preset, and those of conda, images and huggingface."""

import hashlib
import json
import shutil

import pytest

from lab import http1, registries
from lab.minting import Hub, Registry
from lab.programs import SYSTEM_PATH, installation_of
from lab.registries import GREETING, json_reply

pytestmark = pytest.mark.heavy

MIRROR = "mirror.example.com"


def run(keyhole, program, script, *presets):
    """`program` names a folder of scripts/fetch-clients."""
    folder = installation_of(program)
    flags = ["--share", folder, *(f"--preset={preset}" for preset in presets)]
    result = keyhole.run(
        "sh", "-ec", script, flags=flags, env={"PATH": f"{folder}/bin:{SYSTEM_PATH}"}
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("scheme", ["https", "http"])
@pytest.mark.parametrize("program", ["pnpm-10", "pnpm", "yarn-1", "yarn"])
def test_it_installs_from_the_mirror_with_the_token(programs, keyhole, program, scheme):
    token = programs.store_key("NPM_TOKEN")
    origin = programs.stand_in_for(MIRROR)
    for name in ("@acme/greeting", "greeting"):
        routes = registries.npm(MIRROR, name, f"{scheme}://{MIRROR}", "/npm")
        origin.routes.update(registries.npm_spellings(routes))
    programs.write("package.json", '{"name": "app", "version": "1.0.0"}')
    programs.write(".yarnrc.yml", "nodeLinker: node-modules")

    script = f"{program.partition('-')[0]} add @acme/greeting greeting"
    run(keyhole, program, script, f"npm={scheme}://{MIRROR}/npm")
    for name in ("@acme/greeting", "greeting"):
        assert GREETING in (keyhole.work / "node_modules" / name / "index.js").read_text()
    expected = f"Bearer {token}" if scheme == "https" else None
    assert {request["Authorization"] for request in origin.requests} == {expected}
    assert {record["decision"] for record in keyhole.records()} == {"allow"}


def test_corepack_gets_a_package_manager_from_the_mirror(programs, keyhole):
    token = programs.store_key("NPM_TOKEN")
    manifest = {"name": "pnpm", "version": "9.0.0", "bin": {"pnpm": "bin/pnpm.cjs"}}
    files = {"package.json": json.dumps(manifest), "bin/pnpm.cjs": f"console.log('{GREETING}')"}
    package = registries.tarball("package", files)
    origin = programs.stand_in_for(MIRROR)
    origin.routes["/npm/pnpm/-/pnpm-9.0.0.tgz"] = http1.reply(package)
    about = {"tarball": f"https://{MIRROR}/npm/pnpm/-/pnpm-9.0.0.tgz"}
    origin.routes["/npm/pnpm/9.0.0"] = json_reply({**manifest, "dist": about})
    pinned = f"pnpm@9.0.0+sha512.{hashlib.sha512(package).hexdigest()}"
    programs.write("package.json", json.dumps({"packageManager": pinned}))

    assert GREETING in run(keyhole, "corepack", "corepack pnpm", f"npm={MIRROR}/npm")
    assert {request["Authorization"] for request in origin.requests} == {f"Bearer {token}"}


def test_micromamba_installs_from_the_users_channels(programs, keyhole):
    origin = programs.stand_in_for(MIRROR)
    origin.routes.update(registries.conda("/a/first", "one") | registries.conda("/b/second", "two"))
    channels = [f"https://{MIRROR}/a/first", f"https://me:hunter2@{MIRROR}/b/second"]
    (keyhole.home / ".condarc").write_text(json.dumps({"channels": channels}))
    (keyhole.folder / "bin").mkdir()
    shutil.copy(shutil.which("micromamba"), keyhole.folder / "bin")
    script = """
        micromamba create --yes --prefix ./both one two
        micromamba create --yes --prefix ./named --override-channels -c second two
        cat "$CONDARC"
    """
    flags = ["--preset", "conda", "--share", keyhole.folder / "bin"]
    path = f"{keyhole.folder}/bin:{SYSTEM_PATH}"
    result = keyhole.run("sh", "-ec", script, flags=flags, env={"PATH": path})
    assert result.returncode == 0 and "hunter2" not in result.stdout, result.stderr
    for file in ("both/one", "both/two", "named/two"):
        assert (keyhole.work / file).read_text() == GREETING


def test_skopeo_pulls_from_docker_hub_and_cannot_push(programs, keyhole):
    layers = "production.cloudflare.docker.com"
    origin = programs.stand_in_for("registry-1.docker.io", "auth.docker.io", layers)
    origin.routes.update(registries.image("library/greeting", f"https://{layers}/registry-v2"))
    challenge = {"WWW-Authenticate": 'Bearer realm="https://auth.docker.io/token"'}
    origin.routes["/v2/"] = http1.reply(b"", challenge, status="401 Unauthorized")
    origin.routes["/token"] = json_reply({"token": "anonymous"})
    origin.routes[f"/v2/me/mine/blobs/sha256:{registries.sha256(GREETING.encode())}"] = http1.reply(
        b"", status="404 Not Found"
    )
    copy = ("skopeo", "--insecure-policy", "copy", "--preserve-digests")

    programs.run(*copy, "docker://greeting", "dir:image", preset="images=docker.io")
    layer = keyhole.work / "image" / registries.sha256(GREETING.encode())
    assert layer.read_text() == GREETING
    output = programs.run(
        *copy, "dir:image", "docker://me/mine", preset="images=docker.io", succeeds=False
    )
    assert "keyhole" in output
    assert {request.method for request in origin.requests} <= {"GET", "HEAD"}


def test_skopeo_pulls_a_private_image_with_a_stored_login(programs, keyhole, policy):
    layers = "production.cloudflare.docker.com"
    origin = programs.stand_in_for("registry-1.docker.io", "auth.docker.io", layers)
    origin.routes.update(registries.image("me/private", f"https://{layers}/registry-v2"))
    login = policy.secret("REGISTRY_LOGIN_DOCKER_IO", source="store", value="me:long-password")
    del policy.document["secrets"]
    Registry(origin, "https://auth.docker.io/token", login.value)
    copy = ("skopeo", "--insecure-policy", "copy", "--preserve-digests", "docker://me/private")
    programs.run(*copy, "dir:image", preset="images=docker.io")
    assert (keyhole.work / "image" / registries.sha256(GREETING.encode())).read_text() == GREETING
    assert any("registry:token" in record.get("captured", ()) for record in keyhole.records())


@pytest.mark.parametrize("has_token", [True, False])
def test_huggingface_hub_downloads_through_xet(programs, keyhole, has_token):
    origin = programs.stand_in_for(*Hub.HOSTS)
    hub = Hub(origin, has_token and programs.store_key("HF_TOKEN"))
    download = ("hf", "download", "acme/model", "weights.bin", "--local-dir", ".")
    programs.run(*download, preset="huggingface")
    assert (keyhole.work / "weights.bin").read_bytes() == hub.CONTENT
    assert hub.PLAN in origin.targets
    assert any("captured" in record for record in keyhole.records()) == has_token
