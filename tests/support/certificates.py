"""A private certificate authority for tests."""

import subprocess


def issue(folder, address="127.0.0.1"):
    """Writes ca.pem, and the server.pem and server.key that it signs."""
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    authority = ["-subj", "/CN=test authority", "-addext", "keyUsage=keyCertSign"]
    server = ["-subj", "/CN=model", "-CA", "ca.pem", "-CAkey", "ca.key"]
    server += ["-addext", f"subjectAltName=IP:{address}", "-addext", "basicConstraints=CA:FALSE"]
    for name, options in (("ca", authority), ("server", server)):
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*new, *options, *files], cwd=folder, check=True, capture_output=True)
