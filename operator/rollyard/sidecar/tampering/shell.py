"""Finds the simple commands of a shell script. It is no full parser: what it misreads goes unwatched."""

import re
from dataclasses import dataclass, field

_MAX_NESTING = 20
_LEADERS = {"if", "then", "else", "elif", "do", "while", "until", "!", "{", "time"}
_ASSIGNMENT = re.compile(r"\w+\+?=")
_BLANK = re.compile(r"(?:[ \t\r]|\\\r?\n)+|#[^\n]*")
_HEREDOC = re.compile(r"""<<-?[ \t]*\\?(['"]?)([\w.-]+)\1""")
_REDIRECTION = re.compile(r"\d*(?:<<<|&>>?|[<>]&|>[>|]?|<)(?!\()")
_SUBSTITUTION = re.compile(r"\$\((?!\()|[<>]\(")
_PLAIN = re.compile(r"""\\.|'[^']*'|\$?\(\([^\n]{0,500}?\)\)|\$\{[^}\n]{0,500}\}|[^\s;&|<>()"]""", re.DOTALL)
_FUNCTION = re.compile(r"^[ \t]*(?:function[ \t]+([\w.-]+)|([\w.-]+)[ \t]*\(\)|alias[ \t]+([\w.-]+)=)", re.M)


@dataclass
class SimpleCommand:
    """A command as it is written, without its assignments and redirections."""

    start: int  # of its first word
    words: list[str] = field(default_factory=list)
    heredoc: str = ""


def find_commands(script: str) -> list[SimpleCommand]:
    """In the order in which they start, with those inside `$(...)`."""
    scanner = _Scanner(script)
    scanner.commands(0, 0)
    return sorted(scanner.found, key=lambda command: command.start)


def defined_names(script: str) -> set[str]:
    """The functions and aliases that a script defines."""
    return {name for names in _FUNCTION.findall(script) for name in names if name}


def unquoted(word: str) -> str:
    """A word without the quotes around it."""
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"" else word


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._heredocs: list[tuple[str, SimpleCommand | None]] = []
        self.found: list[SimpleCommand] = []

    def commands(self, at: int, depth: int) -> int:
        """Reads up to the bracket that closes a substitution, or to the end, and returns the place after."""
        text, brackets = self._text, 0
        command: SimpleCommand | None = None
        while at < len(text) and depth < _MAX_NESTING:
            if match := _BLANK.match(text, at):
                at = match.end()
            elif match := _HEREDOC.match(text, at):
                self._heredocs.append((match[2], command))
                at = match.end()
            elif match := _REDIRECTION.match(text, at):
                blank = _BLANK.match(text, match.end())
                at = self._word((blank or match).end(), depth)
            elif (end := self._word(at, depth)) > at:
                word = text[at:end]
                if not command and word not in _LEADERS and not _ASSIGNMENT.match(word):
                    self.found.append(command := SimpleCommand(at))
                if command:
                    command.words.append(word)
                at = end
            else:
                if text[at] == ")" and not brackets and depth:
                    return at + 1
                if text[at] == ")" and not brackets and command and self.found[-1] is command:
                    self.found.pop()  # a pattern of `case`
                brackets = max(0, brackets + (text[at] == "(") - (text[at] == ")"))
                at, command = self._skip_heredocs(at + 1) if text[at] == "\n" else at + 1, None
        return len(text)

    def _word(self, at: int, depth: int) -> int:
        text, quoted = self._text, False
        while at < len(text):
            if (match := _SUBSTITUTION.match(text, at)) and (text[at] == "$" or not quoted):
                at = self.commands(match.end(), depth + 1)
            elif text[at] == '"':
                at, quoted = at + 1, not quoted
            elif quoted:
                at += 2 if text[at] == "\\" else 1
            elif match := _PLAIN.match(text, at):
                at = match.end()
            else:
                break
        return min(at, len(text))

    def _skip_heredocs(self, at: int) -> int:
        for delimiter, command in self._heredocs:
            end = re.compile(rf"^\t*{re.escape(delimiter)}\r?$", re.M).search(self._text, at)
            if command and end:
                command.heredoc = self._text[at : end.start()]
            at = end.end() if end else len(self._text)
        self._heredocs.clear()
        return at
