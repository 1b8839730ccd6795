"""Names as a contract writes them, before the environment's renames."""

from dataclasses import dataclass
from typing import Any

from reconciler.importing.yaml_text import Inline
from reconciler.model.constants import Constant
from reconciler.model.contract import Environment
from reconciler.model.names import FullName, fold, identifier_error, object_name_error
from reconciler.model.state import Binding

Document = dict[str, Any]


class InexpressibleError(Exception):
    """Its text finishes the sentence "It is left out: ..."."""


@dataclass(slots=True)
class Naming:
    environment: Environment

    def binding(self, column: str | None, binding: Binding) -> Document:
        if binding.has_constant:
            raise InexpressibleError("it is passed a constant that the caller is not shown")
        function = self.function(binding.function)
        columns = [identifier(each) if isinstance(each, str) else constant(each) for each in binding.arguments]
        if column is None:
            return Inline(present(function=function, columns=columns))
        return Inline(present(column=identifier(column), function=function, using_columns=columns))

    def written(self, name: FullName) -> tuple[str, ...]:
        """As a contract names it, before the environment's renames."""
        if problem := next(filter(None, map(object_name_error, name.path)), None):
            raise InexpressibleError(f"the name {str(name)!r} {problem}")
        if not name.in_catalog:
            return name.path
        renames = self.environment.catalogs
        written = [name.catalog] if renames is None else [old for old, new in renames.items() if new == name.catalog]
        if not written:
            raise InexpressibleError(f"the environment does not list the catalog {name.catalog}")
        return written[0], *name.path[1:]

    def function(self, name: FullName) -> str:
        quoted = (f"`{part.replace('`', '``')}`" if "`" in part or ")" in part else part for part in self.written(name))
        return ".".join(quoted)

    def principal(self, name: str) -> str:
        renames = self.environment.principals
        written = next((old for old, new in renames.items() if fold(new) == fold(name)), None)
        if written is None and fold(name) in renames:
            raise InexpressibleError(f"the environment would rename '{name}'")
        return identifier(written or name)


def identifier(name: str) -> str:
    problem = "is in backticks" if len(name) > 2 and name[0] == name[-1] == "`" else identifier_error(name)
    if problem:
        raise InexpressibleError(f"the name {name!r} {problem}")
    return name


def constant(constant: Constant) -> Document:
    if constant.is_sql:
        raise InexpressibleError(f"it is passed {constant.text}, and a contract's constants are text")
    return Inline(constant=constant.text)


def present(**fields: object) -> Document:
    return {key: value for key, value in fields.items() if value}
