"""The wire formats of model APIs. A new one is a file with a `Dialect`, and a place in this table."""

from rollyard.dialects.base import Dialect
from rollyard.dialects.chat import Chat
from rollyard.dialects.messages import Messages
from rollyard.dialects.responses import Responses

CHAT, MESSAGES = Chat(), Messages()
DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (CHAT, Responses(), MESSAGES)}
