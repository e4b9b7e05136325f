"""Quicker ways to make frozen dataclasses that have many fields, and that are made by the million.

The `__init__` that `dataclass` writes goes round the frozen class's `__setattr__` with a call for each field, which is
most of the cost of reading a record. These fill the object in as a subclass that is not frozen, then change its class.
"""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar, get_type_hints

T = TypeVar("T")

_INIT = """
def function(self, {parameters}):
    own_class = type(self)
    set_class(self, thawed_class if own_class is cls else thawed(own_class))
    {assignments}
    self.__class__ = own_class
    {check}
"""
_MAKER = """
def function(values):
    self = new(thawed_class)
    [{attributes}] = values
    self.__class__ = cls
    {check}
    return self
"""
_COPIER = """
def function(original, {changed}):
    self = new(thawed_class)
    {copies}
    self.__class__ = cls
    {check}
    return self
"""


def quick_init(cls: type[T]) -> type[T]:
    """Put it above `@dataclass(frozen=True)`. The signature stays as it was."""
    init, plain = _compiled(_INIT, cls), vars(cls)["__init__"]
    for name in ("__defaults__", "__kwdefaults__", "__annotations__", "__name__", "__qualname__", "__module__"):
        setattr(init, name, getattr(plain, name))
    cls.__init__ = init  # type: ignore[method-assign]
    return cls


def maker_of(cls: type[T]) -> Callable[[Sequence[object]], T]:
    """What makes and checks one from the values of all its fields, in their order."""
    maker: Callable[[Sequence[object]], T] = _compiled(_MAKER, cls)
    return maker


def copier_of(cls: type[T], *paths: str, checked: bool = True) -> Callable[..., T]:
    """A quick `dataclasses.replace`, which takes a value and then a new value for each path, such as `mission.name`.

    Where no rule bears on those fields, the copy need not be `checked`.
    """
    parameters = {path: f"value_{number}" for number, path in enumerate(paths)}
    copies, copiers = [], {}
    for name in (each.name for each in dataclasses.fields(cls)):  # type: ignore[arg-type]
        source = parameters.get(name, f"original.{name}")
        if inner := [path for path in paths if path.startswith(f"{name}.")]:
            copiers[name] = copier_of(get_type_hints(cls)[name], *(path.partition(".")[2] for path in inner))
            source = f"copiers[{name!r}]({source}, {', '.join(map(parameters.__getitem__, inner))})"
        copies.append(f"self.{name} = {source}")
    changed, check = ", ".join(parameters.values()), "{check}" if checked else ""
    template = _COPIER.format(changed=changed, copies="; ".join(copies), check=check)
    copier: Callable[..., T] = _compiled(template, cls, copiers=copiers)
    return copier


def _compiled(template: str, cls: Any, **scope: Any) -> Any:
    fields = dataclasses.fields(cls)
    if any(each.default_factory is not dataclasses.MISSING for each in fields):
        raise TypeError(f"{cls.__name__} has a default_factory, which would never be called")
    positional, named = ([each.name for each in fields if each.kw_only is wanted] for wanted in (False, True))
    source = template.format(
        parameters=", ".join([*positional, *["*"] * bool(named), *named]),
        assignments="; ".join(f"self.{each.name} = {each.name}" for each in fields),
        attributes=", ".join(f"self.{each.name}" for each in fields),
        check="self.__post_init__()" * hasattr(cls, "__post_init__"),
    )
    scope.update(cls=cls, thawed_class=_thawed(cls), thawed=_thawed)
    scope.update(new=object.__new__, set_class=vars(object)["__class__"].__set__)
    exec(source, scope)
    return scope["function"]


@cache
def _thawed(cls: type) -> type:
    plain = {"__slots__": (), "__setattr__": object.__setattr__, "__delattr__": object.__delattr__}
    return type(cls.__name__, (cls,), plain)
