"""Prints what programs call, one fact a line: python signatures.py flags|python|rpcs

It is run by the interpreter of the Orbit that it describes, so it imports nothing from the tests.
"""

import enum
import inspect
import pkgutil
import sys
from importlib import import_module

import typer

import orbit_api.v1
from orbit_cli import main


def flags():
    root = typer.main.get_command(main._app())
    main._read_variables(root)
    return _flags_of(root, "orbit")


def _flags_of(command, words):
    yield words
    positional = 0
    for parameter in command.params:
        takes = "" if getattr(parameter, "is_flag", False) else " VALUE" + "..." * parameter.multiple
        if parameter.param_type_name == "argument":
            positional += 1
            yield f"{words} ARGUMENT-{positional}{'...' * (parameter.nargs == -1)}"
            continue
        for spelling in (*parameter.opts, *parameter.secondary_opts):
            yield f"{words} {spelling}{takes}"
        if parameter.envvar:
            yield f"{words} ${parameter.envvar}"
        if parameter.default not in (None, "", False) and not parameter.required:
            yield f"{words} {parameter.opts[0]} is {parameter.default} by default"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _flags_of(subcommand, f"{words} {name}")


def python():
    for name in orbit_api.__all__:
        value = getattr(orbit_api, name)
        if isinstance(value, enum.EnumMeta):
            yield from (f"{name}.{each.name} = {each.value}" for each in value)
            continue
        yield from _parameters(name, value.__init__ if inspect.isclass(value) else value)
        for attribute, member in vars(value).items() if name.endswith(("Client", "Job", "Jobs")) else ():
            if not attribute.startswith("_") and callable(member):
                yield from _parameters(f"{name}.{attribute}", member)


def rpcs():
    for module in pkgutil.iter_modules(orbit_api.v1.__path__):
        if module.name.endswith("_pb2"):
            for service in import_module(f"orbit_api.v1.{module.name}").DESCRIPTOR.services_by_name.values():
                yield from (f"{service.name}.{method.name}" for method in service.methods)


def _parameters(name, function):
    yield f"{name}()"
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name != "self" and not each.name.startswith("_"):
            where = "by name" if each.kind is each.KEYWORD_ONLY else f"at {position}"
            yield f"{name}({each.name}) {where}"
            if each.default is not each.empty:
                yield f"{name}({each.name}) may be left out"


if __name__ == "__main__":
    print("\n".join(globals()[sys.argv[1]]()))
