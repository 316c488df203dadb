"""Finding the QEMU command in a launch script, which is read and never run."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from rttune.text import some
from rttune.vm.launch import shell_effects as effects
from rttune.vm.launch.invocation import (
    ASSIGNMENT,
    Invocation,
    Launch,
    invocation_of,
    is_qemu,
    split_wrappers,
)
from rttune.vm.launch.shell_scope import ShellScope
from rttune.vm.launch.shell_syntax import ShellError, Statement, Word, split_statements, text_of
from rttune.vm.launch.shell_values import (
    ARGUMENTS,
    DIRECTORY,
    EVERYTHING,
    MAX_VALUE_CHARS,
    Variables,
    certain,
)
from rttune.vm.launch.words import SCRIPT_ARGUMENTS, is_resolved, quote, unresolved

_OPENERS = ("if", "case", "while", "until", "for", "select", "{")
_KEYWORDS = (*_OPENERS, "fi", "esac", "done", "}", "then", "do", "elif", "else", "!", "function")
_DECLARATIONS = ("export", "readonly", "local", "declare", "typeset")
_READERS = ("read", "getopts", "mapfile", "readarray", "let", "unset")
_WITHOUT_EFFECT = (":", "[", "[[", "test", "true", "echo", "printf", "exit", "return", "wait")
# In sh, an assignment in front of one of these outlasts it.
_SPECIAL_BUILTINS = (
    ":",
    ".",
    "eval",
    "exec",
    "export",
    "readonly",
    "set",
    "shift",
    "trap",
    "unset",
)
# Any other word may be a function of a sourced file.
_PROGRAMS = (
    *("cat", "chmod", "chown", "cp", "false", "grep", "ip", "kill", "ln", "mkdir", "modprobe"),
    *("mount", "mv", "qemu-img", "rm", "sleep", "sudo", "sysctl", "tee", "touch", "trap", "ulimit"),
)
_ELEMENT = re.compile(r"([A-Za-z_]\w*)\[(.*)", re.ASCII | re.DOTALL)
_QUESTIONS = ("version", "help", "h")
_MAX_DEPTH = 64


class _Walk:
    def __init__(self, variables: Variables, first_pass: ShellScope | None) -> None:
        self.variables, self.scope = variables, ShellScope(variables, first_pass)
        self.exported: set[str] = set()
        self.found: list[tuple[int, Launch]] = []
        self.others: list[tuple[int, str]] = []
        self.line, self.before = 0, ""
        self.in_test = False  # between [[ and ]], where && and ( start no command
        self.has_sourced = False
        self.has_arguments = ARGUMENTS in variables.values

    def _open(self, keyword: str) -> None:
        if len(self.scope.blocks) >= _MAX_DEPTH:
            raise ShellError(self.line, "it is nested too deeply")
        self.scope.open(keyword, is_function=self.before == "()")

    def _after_keywords(self, words: list[Word]) -> list[Word]:
        while words and (keyword := text_of(words[0])) in _KEYWORDS:
            words = words[1:]
            if keyword == "function":
                self.scope.functions.update(map(text_of, words[:1]))
                words, self.before = words[1:], "()"
            elif keyword in _OPENERS:
                self._open(keyword)
                self.before = ""
            elif keyword in ("fi", "esac", "done", "}"):
                self.scope.close()
            elif keyword in ("elif", "else"):
                self.scope.next_branch()
            if keyword in ("for", "select") and words:
                self.scope.forget([text_of(words[0])])
            if keyword in ("for", "select", "case"):
                return []
        return words

    def read(self, statement: Statement) -> None:
        scope, end = self.scope, statement.end
        self.line = statement.line
        scope.step += 1
        words = self._after_keywords(statement.words)
        scope.conditional = self.before in ("&&", "||", "|", "|&") or end in ("&", "|", "|&")
        defaults = self._expand(statement)
        in_case = bool(scope.blocks) and scope.blocks[-1].keyword == "case"
        texts = list(map(text_of, words))
        if self.in_test or texts[:1] == ["[["]:
            self.in_test = "]]" not in texts
            if any(re.fullmatch("-(eq|ne|[lg][te])", text) for text in texts):
                operands = (text for text in texts if not text.startswith("-"))
                scope.forget(effects.in_arithmetic(",".join(operands), self.variables))
        elif end == "()":
            scope.functions.update(texts)
        elif words and not (in_case and len(words) == 1 and end in (")", "|")):
            self._command(words, statement)
        for name, old in defaults.items():
            new = self.variables.values.get(name)
            scope.assign(name, None if new == old else new)
        if end == "(":
            self._open(end)
        elif end == ")" and not in_case:
            scope.close()
        elif end.startswith((";;", ";&")):
            scope.next_branch()
        if statement.words or end != "\n":
            self.before = "()" if self.before == "()" and not words and end == "\n" else end

    def _expand(self, statement: Statement) -> dict[str, Sequence[str] | None]:
        """Forget what expansions change. Gives the old value of each name that gets a default."""
        words = [
            *statement.words,
            *(word for _, word in statement.redirections),
            *(word for elements in statement.arrays.values() for word in elements),
        ]
        texts = [part.text for word in words for part in word if part.expands]
        defaults = {}
        for text in (*texts, *statement.here_text.splitlines()):
            self.scope.forget(effects.in_expansion(text, self.variables))
            for name in effects.given_defaults(text):
                if not any((old := self.variables.values.get(name)) or ()):
                    defaults[name] = old
        if statement.redirections:  # {NAME}>file
            descriptors = (re.fullmatch(r"\{(\w+)\}", text_of(word)) for word in statement.words)
            self.scope.forget(match[1] for match in descriptors if match)
        return defaults

    def _assignment(self, word: Word, arrays: Mapping[str, list[Word]]) -> set[str]:
        """The names that it sets or declares."""
        variables = self.variables
        match = ASSIGNMENT.match(word[0].text) if word else None
        if match is None:
            fields = variables.fields(word)
            self.scope.forget(effects.named(f for f in fields if "=" in f or not is_resolved(f)))
            if element := _ELEMENT.match(text_of(word)):
                self.scope.forget(effects.in_arithmetic(element[2].partition("]")[0], variables))
            return effects.named(fields)
        name = match[1]
        held = variables.values.get(name, () if variables.complete else None)
        old = held if match[2] else ()
        if old is None:
            self.scope.assign(name, None)
        elif (array := arrays.get(text_of(word))) is not None:
            value = [*old, *(field for element in array for field in variables.fields(element))]
            plain = not any(text_of(element).startswith("[") for element in array)
            fits = len(value) + sum(map(len, value)) < MAX_VALUE_CHARS
            self.scope.assign(name, value if plain and fits else None)
        else:
            rest = (word[0]._replace(text=word[0].text[match.end() :]), *word[1:])
            first = certain("".join(old[:1]) + variables.text(rest))
            self.scope.assign(name, first and [*first, *(held or ())[1:]])
        return {name}

    def _declaration(self, builtin: str, words: list[Word], statement: Statement) -> None:
        options = "".join(text[1:] for text in map(text_of, words) if text.startswith(("-", "+")))
        for word in (word for word in words if not text_of(word).startswith(("-", "+"))):
            names = self._assignment(word, statement.arrays)
            if builtin == "export" or "x" in options:
                self.exported |= names - {EVERYTHING}
            elif "=" not in text_of(word) and builtin != "readonly" and self.scope.blocks:
                self.scope.forget(names)  # in a function, a new and empty variable
            # These attributes change a value as it is assigned, or send it to another variable.
            if builtin != "export" and set(options) & set("Acilnu"):
                changed = {EVERYTHING} if "n" in options else names
                self.scope.forget(changed)
                self.scope.distrust_assignments(changed)
            elif builtin == "readonly" or "r" in options:
                self.scope.distrust_assignments(names)

    def _command(self, words: list[Word], statement: Statement) -> None:
        texts, prefix = list(map(text_of, words)), 0
        while prefix < len(words) and (
            ASSIGNMENT.match(text_of(words[prefix][:1])) or _ELEMENT.match(texts[prefix])
        ):
            prefix += 1
        if prefix == len(words):
            for word in words:
                self._assignment(word, statement.arrays)
            return
        start = prefix
        while start + 1 < len(words) and texts[start] in ("builtin", "command", "time", "-p", "--"):
            start += 1
        if texts[start] in _DECLARATIONS:
            self.scope.forget(effects.named(texts[:prefix]))
            self._declaration(texts[start], words[start + 1 :], statement)
            return
        each = [[self.variables.text(word)] for word in words[:prefix]]
        each += [self.variables.fields(word) for word in words[prefix:]]
        fields = [field for group in each for field in group]
        if texts[0].startswith("-") and self.found and self.before not in ("&&", "||", "("):
            raise ShellError(
                self.line, f"{texts[0][:30]} starts a command, so a backslash is missing above it"
            )
        if invocation := invocation_of(fields):
            self._found(invocation, statement)
            return
        name, *arguments = [field for group in each[start:] for field in group] or [":"]
        if name in _SPECIAL_BUILTINS or name in self.scope.functions:
            self.scope.forget(effects.named(texts[:prefix]))
        self._forget_changes(name, arguments)
        if fields and not self._builtin(name, arguments):
            self._other(fields, statement)

    def _forget_changes(self, name: str, arguments: list[str]) -> None:
        scope = self.scope
        scope.forget(effects.by_builtin(name, arguments, self.variables))
        lasting = effects.at_any_time(name, arguments, self.variables)
        scope.forget(lasting)
        scope.distrust_assignments(lasting)
        known = (*_WITHOUT_EFFECT, *_SPECIAL_BUILTINS, *_READERS, *_PROGRAMS, "cd", "pushd", "popd")
        may_be_sourced = self.has_sourced and name not in known
        if name in scope.functions:
            scope.call_function()
        elif name in _DECLARATIONS or (
            "/" not in name and (may_be_sourced or not is_resolved(name))
        ):
            scope.forget([EVERYTHING])
        self.has_sourced |= name in (".", "source", "eval")
        self.has_arguments |= name == "eval" and arguments[:1] == ["set"]

    def _builtin(self, name: str, arguments: list[str]) -> bool:
        """Whether the command only sets the shell's own state."""
        if name in ("cd", "pushd", "popd"):
            target = "".join(word for word in arguments if word not in ("--", "-P", "-L"))
            now = self.variables.values.get(DIRECTORY) or [""]
            path = os.path.normpath(os.path.join(now[0], target))
            known = target not in ("", "-") and os.path.isabs(path) and is_resolved(target)
            self.scope.assign(DIRECTORY, [path] if known else None)
        elif name == "shift":
            given = self.variables.values.get(ARGUMENTS)
            self.scope.assign(ARGUMENTS, None if arguments else given and given[1:])
        elif name == "set":
            self._set(arguments)
        else:
            return name in _READERS
        return True

    def _set(self, arguments: list[str]) -> None:
        words = iter(arguments)
        for word in words:
            if word in ("-", "--") or not word.startswith(("-", "+")):
                given = list(words) if word in ("-", "--") else [word, *words]
                self.scope.assign(ARGUMENTS, given)
                self.has_arguments = True
            elif word.endswith("o"):
                next(words, None)

    def _other(self, fields: list[str], statement: Statement) -> None:
        _, command = split_wrappers(fields)
        name = quote(os.path.basename((command or fields)[0]))[:30]
        writes = any(">" in sign and "&" not in sign[1:] for sign, _ in statement.redirections)
        if writes or (command or fields)[0] not in _WITHOUT_EFFECT:
            self.others.append((self.line, name))

    def _found(self, invocation: Invocation, statement: Statement) -> None:
        if any(argument.option in _QUESTIONS for argument in invocation.arguments):
            return
        unknown = self.has_arguments and self.variables.values.get(ARGUMENTS) is None
        if unknown and SCRIPT_ARGUMENTS.intersection(invocation.words):
            raise ShellError(self.line, 'only running the script would tell what "$@" holds here')
        redirections = []
        for operator, word in statement.redirections:
            file = self.variables.text(word)
            if "<<" in operator:
                raise ShellError(self.line, "QEMU's input is a here-document")
            # Only bash has a short form for both streams.
            if operator.startswith("&") or (operator == ">&" and not re.fullmatch("[0-9-]", file)):
                redirections += [(operator.strip("&"), file), ("2>&", "1")]
            else:
                redirections.append((operator, file))
        values = {
            name: "".join(self.variables.values.get(name) or [unresolved(f'"${{{name}}}"')])
            for name in (*self.exported, DIRECTORY)
            if name in self.scope.assigned_at
        }
        directory = values.pop(DIRECTORY, None)
        invocation = invocation._replace(redirections=tuple(redirections))
        self.found.append((self.line, Launch(invocation, directory, values)))


def _nothing_found(statements: Sequence[Statement]) -> ValueError:
    for statement in statements:
        words = [text_of(word) for word in statement.words]
        if any(is_qemu(word) and after.startswith("-") for word, after in pairwise(words)):
            return ShellError(statement.line, f"rttune cannot see through {words[0][:30]}")
    return ValueError("it starts no qemu-system-* or qemu-kvm that rttune can recognise")


def read_script(
    text: str, path: str | None, arguments: Sequence[str], environment: Mapping[str, str]
) -> Launch:
    """Raises ValueError unless the script starts QEMU in exactly one place."""
    statements = split_statements(text)
    # The first walk finds the names that change after a function or a loop has begun.
    first_pass = None
    for _ in range(2):
        variables = Variables(environment, path)
        if arguments:
            variables.values[ARGUMENTS] = arguments
        walk = _Walk(variables, first_pass)
        for statement in statements:
            walk.read(statement)
        first_pass = walk.scope
    if not walk.found:
        raise _nothing_found(statements)
    if len(walk.found) > 1:
        lines = some(f"line {line}" for line, _ in walk.found)
        raise ValueError(f"it starts QEMU more than once ({lines})")
    return walk.found[0][1]._replace(other_commands=tuple(walk.others))
