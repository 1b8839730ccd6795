"""What the environment does to a bundle: its renames, and which parts apply."""

from dataclasses import dataclass

from reconciler.contracts.document import Map
from reconciler.contracts.problems import Problems
from reconciler.model import codes
from reconciler.model.contract import Environment
from reconciler.model.findings import Source
from reconciler.model.names import FullName, fold, identifier_error, object_name_error
from reconciler.model.spelling import near_miss, suggest


@dataclass(frozen=True, slots=True)
class Scope:
    environment: Environment
    active_names: frozenset[str]
    known_names: frozenset[str]  # of all the project's environments
    problems: Problems

    def includes(self, part: Map) -> bool:
        """Whether a file, or one entry of it, applies here, going by its `only_in`."""
        if "only_in" not in part:
            return True
        wanted = dict(part.names("only_in"))
        for name, source in wanted.items():
            # A slip here would drop a mask from every environment without a word.
            if self.known_names and name not in self.known_names:
                advice = suggest(name, self.known_names) or f"Use one of: {', '.join(sorted(self.known_names))}."
                self.problems.error(
                    codes.UNKNOWN_ENVIRONMENT, source, f"The project has no environment '{name}'.", advice
                )
            elif name not in self.known_names | self.active_names and (meant := near_miss(name, self.active_names)):
                message = f"'{name}' is not this environment's name, so the part that it limits is left out."
                self.problems.warning(codes.UNKNOWN_ENVIRONMENT, source, message, f"Did you mean '{meant}'?")
        if not self.active_names and not self.problems.error_count:
            message = "No environment is chosen, so the part limited by 'only_in' is left out."
            self.problems.warning(codes.NO_ENVIRONMENT, part.at("only_in"), message, "Pass --env NAME.")
        return not self.active_names.isdisjoint(wanted)

    def catalog(self, name: str, source: Source) -> str:
        renames = self.environment.catalogs
        if renames is None:
            return name
        if name not in renames:
            message = f"The catalog '{name}' is not among the catalogs of environment '{self.environment.name}'."
            advice = suggest(name, renames) or f"Add `{name}: {name}` under parameters.reconciler.catalogs."
            self.problems.error(codes.UNLISTED_CATALOG, source, message, advice)
        return renames.get(name, name)

    def principal(self, name: str, source: Source) -> str:
        self.check_identifier("principal", name, source)
        return self.environment.principals.get(fold(name), name)

    def function(self, text: str, source: Source) -> FullName | None:
        if text.endswith(")"):
            advice = "Name only the function; its arguments go in 'columns' or 'using_columns'."
            self.problems.error(codes.BAD_NAME, source, f"The function {text!r} is written as a call.", advice)
            return None
        try:
            name = FullName.of_function(text)
        except ValueError:
            message = f"The function {text!r} is not named in three parts."
            self.problems.error(codes.BAD_NAME, source, message, "Write it as catalog.schema.function.")
            return None
        if not all([self.check_object_name(part, source) for part in name.path]):  # noqa: C419 (report each part)
            return None
        return name._replace(catalog=self.catalog(name.catalog, source))

    def check_object_name(self, part: str, source: Source) -> bool:
        if problem := object_name_error(part):
            advice = "Give catalog, schema and name apart, each with no dot, space or slash."
            if "${" in part:
                advice = "Contracts have no variables; rename catalogs in the environment file."
            self.problems.error(codes.BAD_NAME, source, f"The name {part!r} {problem}.", advice)
        return problem is None

    def check_identifier(self, what: str, name: str, source: Source) -> None:
        if problem := identifier_error(name):
            self.problems.error(codes.BAD_NAME, source, f"The {what} {name!r} {problem}.", "Correct the name.")
        elif len(name) > 2 and name[0] == name[-1] == "`":
            self.problems.error(codes.BAD_NAME, source, f"The {what} {name!r} is in backticks.", "Remove them.")
        elif ", " in name:
            advice = "If several are meant, write a list; a grant takes one principal."
            self.problems.warning(codes.BAD_NAME, source, f"{name!r} is read as one {what}.", advice)
