"""Builds a policy file, and the secrets' files that it names."""

import dataclasses
import json
import pathlib
import secrets

from lab import HOST, RESOLVER


@dataclasses.dataclass
class Secret:
    name: str
    value: str
    placeholder: str
    source: str = "file"
    file: pathlib.Path = None


def random_value():
    return f"real-{secrets.token_hex(20)}"


class Policy:
    """Starts with no rule, and with the stand-in resolver and CA. `document` takes any key."""

    def __init__(self, folder, authority, command):
        self.folder = folder
        self.command = command
        (folder / "origin-ca.pem").write_bytes(authority.pem)
        self.upstream = {"dns": [RESOLVER], "ca_file": "origin-ca.pem"}
        self.document = {"version": 1, "upstream": self.upstream}
        self.secrets = []

    def allow(self, *rules):
        self.document.setdefault("allow", []).extend(rules)

    def deny(self, *rules):
        self.document.setdefault("deny", []).extend(rules)

    def timeouts(self, **durations):
        self.document.setdefault("timeouts", {}).update(durations)

    def secret(self, name="KEY", to=(HOST,), places=None, source="file", value=None, **keys):
        """
        `source` is "file", "store" or "command", for a helper that prints the file. A `value` of
        None is a random one, and a `placeholder` of None leaves it to keyhole.
        """
        placeholder = keys.pop("placeholder", f"placeholder-{secrets.token_hex(12)}")
        file = self.folder / f"{name}.key"
        secret = Secret(name, value or random_value(), placeholder, source, file)
        self.save(secret)
        origin = {"file": file.name, "store": name, "command": ["/bin/cat", str(file)]}[source]
        entry = {"to": list(to), source: origin, "in": places, "placeholder": placeholder, **keys}
        entry = {key: value for key, value in entry.items() if value is not None}
        self.document.setdefault("secrets", {})[name] = entry
        self.secrets.append(secret)
        return secret

    def save(self, secret):
        if secret.source == "store":
            result = self.command("secret", "set", secret.name, input=secret.value + "\n")
            assert result.returncode == 0, result.stderr
        else:
            draft = secret.file.with_suffix(".new")
            draft.touch(0o600)
            draft.write_text(secret.value + "\n")
            draft.rename(secret.file)

    def rotate(self, secret, value=None):
        """Gives the source a new value in one step, and returns the secret as it now is."""
        rotated = dataclasses.replace(secret, value=value or random_value())
        self.save(rotated)
        self.secrets.append(rotated)
        return rotated

    def write(self):
        path = self.folder / "policy.yaml"
        path.write_text(json.dumps(self.document, indent=1))  # JSON is YAML.
        return path
