"""A model's chat template. It is other people's code, so it runs in Jinja's sandbox."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tinsmith.errors import Error


class _GenerationBlock(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _as_json(value: object, ensure_ascii: bool = False, **layout: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


class ChatTemplate:
    """It has the filters, functions and variables that transformers gives a template."""

    def __init__(self, source: str, special_tokens: Mapping[str, str], title: str) -> None:
        self._title = title
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=[_GenerationBlock, "jinja2.ext.loopcontrols"],
        )
        sandbox.filters["tojson"] = _as_json
        known = dict(
            special_tokens,
            raise_exception=_refuse,
            strftime_now=lambda layout: datetime.now().strftime(layout),
            add_generation_prompt=True,
            tools=None,
            documents=None,
        )
        try:
            self._template = sandbox.from_string(source, known)
        except TemplateError as error:
            raise self._failure(error) from None

    def render(self, messages: Sequence[Mapping[str, Any]], variables: Mapping[str, Any]) -> str:
        """The text up to where the assistant's answer starts."""
        try:
            return self._template.render({**variables, "messages": list(messages)})
        # A template may raise whatever an expression can.
        except Exception as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> Error:
        return Error(f"{self._title}: its chat template failed: {error}; --raw does without it")
