"""Immutable maps, so that the values which hold them can be shared and used as keys."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, TypeVar

from orbit_api.primitives.errors import InvalidInput, quoted

if TYPE_CHECKING:
    from pydantic_core import CoreSchema

V = TypeVar("V")


class FrozenMap(dict[str, V]):
    """A dict that cannot change. Subclasses say how it is read from text and written as text."""

    __slots__ = ("_hash",)
    _hash: int
    is_quotable: ClassVar[bool] = True  # Whether an error message may quote the value.

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            self._hash = hash(frozenset(self.items()))
            return self._hash

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(f"{type(self).__name__} is immutable")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, V]]]:
        return type(self), (dict(self),)

    @classmethod
    def parse(cls, spelled: Mapping[str, Any]) -> Self:
        """Parses the map from the form that files use."""
        return cls(spelled)

    @classmethod
    def from_wire(cls, spelled: Mapping[str, Any]) -> Self:
        """As `parse`, for a map whose values are known to be of the right type."""
        return cls.parse(spelled)

    def spelled(self) -> Mapping[str, Any]:
        """The map in the form that files and wire messages use."""
        return self

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> "CoreSchema":
        from pydantic_core import core_schema  # Only the file readers pay for this import.

        def validate(value: object) -> object:
            if not isinstance(value, Mapping):
                raise InvalidInput("must be a mapping" + f", not {quoted(value)}" * cls.is_quotable)
            return cls.parse(getattr(value, "as_written", value))

        return core_schema.no_info_plain_validator_function(validate)


class Labels(FrozenMap[str]):
    """A map from text to text, for labels, selectors and environments."""

    __slots__ = ()

    @classmethod
    def parse(cls, spelled: Mapping[str, Any]) -> Self:
        for key, value in spelled.items():
            if not isinstance(value, str | None):
                raise InvalidInput(f"must be text, not {quoted(value)}", key)
        return cls({key: value or "" for key, value in sorted(spelled.items())})

    def match(self, labels: Mapping[str, str]) -> bool:
        """Whether `labels` contains every entry of this map."""
        return self.items() <= labels.items()
