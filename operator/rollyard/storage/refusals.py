"""Tells a store's refusal from its outage.

obstore gives most failures one class, with the HTTP status and the cause only in the text. Whatever is not
known to be permanent counts as an outage, since giving up wrongly can lose a result.
"""

import re

import obstore.exceptions

_PERMANENT_CLASSES = (
    obstore.exceptions.PermissionDeniedError,
    obstore.exceptions.UnauthenticatedError,
    obstore.exceptions.UnknownConfigurationKeyError,
    obstore.exceptions.InvalidPathError,
    obstore.exceptions.NotSupportedError,
    NotImplementedError,
    ValueError,  # a key that no store takes
)
_STATUS = re.compile(r"non-2xx status code: (\d{3})")
_PASSING_STATUSES = (408, 409, 412, 423, 425, 429, 499)
_PASSING_CODES = re.compile(
    r"<Code>(RequestTimeout|IncompleteBody|BadDigest|ExpiredToken|NoSuchUpload|InvalidPart)<"
)
_NO_BUCKET = re.compile(r"<Code>(NoSuchBucket|ContainerNotFound)<")
_FIXES = {
    r"InvalidCertificate\(": "its certificate is not trusted: give root_certificate its issuer's PEM",
    r"InvalidMessage\(\s*InvalidContentType": "it does not speak TLS: write its endpoint with http://",
    r"HTTP error: builder error": "check the endpoint; plain HTTP needs the store option allow_http",
    r"redirect without LOCATION": "check the bucket's region",
    r"(?s)^Generic LocalFileSystem.*\(os error (1|13|20|21|30|36)\)": "check the path and its permissions",
}


def refusal(error: Exception, *, writing: bool) -> str | None:
    """What to do about an error that waiting cannot mend, which may be empty. None for any other."""
    text = str(error)
    if _PASSING_CODES.search(text):
        return None
    if _NO_BUCKET.search(text) or (writing and isinstance(error, FileNotFoundError)):
        return "create its bucket first"
    if isinstance(error, FileNotFoundError):
        return None
    if found := _STATUS.search(text):
        status = int(found[1])
        if status in (401, 403):
            return "check the store's keys, and that they may use this bucket"
        return "" if status == 501 or (status < 500 and status not in _PASSING_STATUSES) else None
    fix = next((fix for pattern, fix in _FIXES.items() if re.search(pattern, text)), None)
    return "" if fix is None and isinstance(error, _PERMANENT_CLASSES) else fix
