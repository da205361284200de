"""What a server's error says. What it means for the rollout is for the caller to decide."""

from rollyard.dialects.values import Json, as_dict, as_text, mend, parse

_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "BadRequestError": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}


class ServerError(Exception):
    """An error as a server sent it. `body` is None unless it is a JSON object, or an array of them."""

    def __init__(self, message: str, codes: tuple[str, str], status: int, body: bytes | None) -> None:
        super().__init__(message)
        self.message = message
        self.codes = codes  # its code and its type
        self.status = status
        self.body = body


def read_error(body: bytes, status: int | None = None) -> ServerError:
    """Reads any server's error. Inside a 200 there is no `status`, and the error's own code gives one."""
    parsed = parse(body)
    whole = as_dict(parsed[0] if isinstance(parsed, list) and parsed else parsed)
    error = as_dict(whole.get("error")) or whole
    message = (
        as_text(error.get("message"))
        or as_text(whole.get("error"))
        or as_text(whole.get("detail"))
        or body[:2000].decode(errors="replace")
    )
    codes = (as_text(error.get("code")), as_text(error.get("type")))
    return ServerError(message, codes, status or _inner_status(error, codes), mend(body) if whole else None)


def openai_error(status: int, message: str, overflow: bool) -> Json:
    """An error as both of OpenAI's dialects spell it."""
    kind = (
        "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    )
    code = "context_length_exceeded" if overflow else None
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _inner_status(error: Json, codes: tuple[str, str]) -> int:
    code = error.get("code")
    if isinstance(code, int) and 400 <= code < 600:
        return code
    return next((_STATUS_OF_TYPE[code] for code in codes if code in _STATUS_OF_TYPE), 500)
