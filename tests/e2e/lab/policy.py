"""Builds a policy file, and the secrets' files that it names."""

import dataclasses
import json
import secrets

from lab import HOST, RESOLVER


@dataclasses.dataclass
class Secret:
    name: str
    value: str
    placeholder: str


class Policy:
    """Starts with no rule, and with the stand-in resolver and CA. `document` takes any key."""

    def __init__(self, folder, authority):
        self.folder = folder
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

    def secret(self, name="KEY", to=(HOST,), places=None, **keys):
        """A `placeholder` of None leaves it to keyhole."""
        placeholder = keys.pop("placeholder", f"placeholder-{secrets.token_hex(12)}")
        secret = Secret(name, f"real-{secrets.token_hex(20)}", placeholder)
        file = self.folder / f"{name}.key"
        file.touch(0o600)
        file.write_text(secret.value + "\n")
        entry = {
            "to": list(to),
            "file": file.name,
            "in": places,
            "placeholder": placeholder,
            **keys,
        }
        entry = {key: value for key, value in entry.items() if value is not None}
        self.document.setdefault("secrets", {})[name] = entry
        self.secrets.append(secret)
        return secret

    def write(self):
        path = self.folder / "policy.yaml"
        path.write_text(json.dumps(self.document, indent=1))  # JSON is YAML.
        return path
