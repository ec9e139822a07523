"""A MkDocs hook that writes the command reference from the commands' own help."""

import inspect

from typer.main import get_command

from recordio.cli._app import app

DIRECTIVE = "<!-- commands -->"


def on_page_markdown(markdown, **_):
    if DIRECTIVE not in markdown:
        return markdown
    root = get_command(app)
    named = {f"recordio {name}": command for name, command in root.commands.items()}
    sections = (_section(*each) for each in {"recordio": root, **named}.items())
    return markdown.replace(DIRECTIVE, "\n\n".join(sections))


def _section(name, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    words = [each.metavar + ("..." if each.nargs == -1 else "") for each in arguments]
    usage = " ".join([name, "[OPTIONS]", *(words if " " in name else ["COMMAND"])])
    tables = {}
    for each in command.params:
        title = each.rich_help_panel or each.param_type_name.title()
        tables.setdefault(title, [f"| {title} | Meaning |", "| --- | --- |"]).append(_row(each))
    parts = [f"## {name}", f"```text\n{usage}\n```", inspect.cleandoc(command.help)]
    return "\n\n".join([*parts, *map("\n".join, tables.values())])


def _row(parameter):
    if parameter.param_type_name == "argument":
        return f"| `{parameter.metavar}` | {parameter.help} |"
    value = f" {parameter.metavar}" if parameter.metavar else ""
    flags = ", ".join(f"`{flag}{value}`" for flag in [*parameter.opts, *parameter.secondary_opts])
    default = f" By default {parameter.default}." if parameter.default else ""
    return f"| {flags} | {parameter.help}{default} |"
