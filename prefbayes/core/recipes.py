"""The call that made a model, from which it is made again with changes, in another process or from a file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from prefbayes.messages import quiet


@dataclass(frozen=True, eq=False)
class Recipe:
    """A model class and its arguments.

    Attributes
    ----------
    data
        The user's table with all its columns, since a change may need any; or the recipe of the model that
        this one is built on.
    options
        The keyword arguments, with ``priors`` as they were read.
    """

    kind: Any
    formula: str | tuple[str, ...]
    data: Any
    options: Mapping[str, Any]

    @property
    def source(self) -> Any:
        """The user's table."""
        return self.data.source if isinstance(self.data, Recipe) else self.data

    def with_table(self, table: Any) -> "Recipe":
        """Put another table in the place of the user's."""
        return replace(self, data=self.data.with_table(table) if isinstance(self.data, Recipe) else table)

    def make(self) -> Any:
        """Make the model."""
        data = self.data.remake() if isinstance(self.data, Recipe) else self.data
        return self.kind(self.formula, data, **self.options)

    def remake(self) -> Any:
        """Make the model again, without repeating its warnings."""
        with quiet():
            return self.make()
