"""CAs such as an operator would give to `serve --ca-cert`."""

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lab.certificates import PEM, draft


class Issuer:
    """A root, or with `parent` an intermediate. `days` is its validity, counted from now."""

    def __init__(self, name, parent=None, *, key=None, days=(-9, 90), **options):
        self.name = name
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        signer = parent or self
        usage = [False] * 5 + [options.get("signs", True), True, False, False]
        basics = x509.BasicConstraints(options.get("is_ca", True), options.get("depth"))
        certificate = draft(name, signer.name, self.key, days)
        for each in (basics, x509.KeyUsage(*usage), *options.get("extensions", ())):
            certificate = certificate.add_extension(each, critical=True)
        for each in (
            x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.key.public_key()),
        ):
            certificate = certificate.add_extension(each, critical=False)
        self.certificate = certificate.sign(signer.key, hashes.SHA256())
        self.pem = self.certificate.public_bytes(PEM).decode()
        self.chain = self.pem + (parent.chain if parent else "")

    def key_pem(self, encryption=serialization.NoEncryption()):
        form = serialization.PrivateFormat.TraditionalOpenSSL
        return self.key.private_bytes(PEM, form, encryption).decode()

    def install(self, folder, chain=None, key=None, mode=0o600):
        """Writes the two files, in place, and returns the flags that name them."""
        certificate_file, key_file = folder / "tls.crt", folder / "tls.key"
        certificate_file.write_text(self.chain if chain is None else chain)
        key_file.write_text(self.key_pem() if key is None else key)
        key_file.chmod(mode)
        return ["--ca-cert", certificate_file, "--ca-key", key_file]
