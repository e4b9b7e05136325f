import re

from orbit_cli import main
from orbit_cli.main import _COMMANDS


def test_the_help_lists_each_command_once_under_a_task(lab):
    _, _, tasks = lab.orbit("--help").stdout.partition("Try it and plan:")
    assert sorted(re.findall(r"^  ([\w-]+)  +\w", tasks, re.M)) == sorted({each.split()[0] for each in _COMMANDS})
    assert re.search(r"^Start work:\n  run ", tasks, re.M)


def test_every_flag_has_its_variable_unless_it_chooses_what_to_stop_or_give_up():
    def without_variables(command, words):
        for name, each in getattr(command, "commands", {}).items():
            flags = (flag for flag in each.params if flag.param_type_name == "option" and not flag.envvar)
            yield from (f"{words}{name} {flag.opts[0]}" for flag in flags)
            yield from without_variables(each, f"{words}{name} ")

    root = main.command_tree()
    verbs, choices = ("cancel", "retry", "requeue", "hold", "release"), ("--user", "--state", "--label", "--all")
    assert set(without_variables(root, "")) == {
        *(f"{verb} {flag}" for verb in verbs for flag in choices),
        *(
            "cancel --task",
            "requeue --task",
            "delete --file",
            "settle --stays",
            "settle --moved",
            "certs revoke --user",
        ),
        *("retry --force", "delete --force", "delete --delete-volumes"),
        *("submit --adopt", "submit --prune", "submit --delete-volumes"),
    }
