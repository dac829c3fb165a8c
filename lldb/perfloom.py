"""perfloom's commands for LLDB: `command script import perfloom.py`. See docs/debugging.md."""

from typing import Any

from perfloom_lldb import commands

import lldb


def __lldb_init_module(debugger: lldb.SBDebugger, namespace: dict[str, Any]) -> None:
    debugger.HandleCommand("script import perfloom_lldb.commands")
    if debugger.GetCommandInterpreter().AliasExists("bt"):
        debugger.HandleCommand("command unalias bt")
    for command in commands.ALL:
        class_name = f"{command.__module__}.{command.__name__}"
        debugger.HandleCommand(f"command script add --overwrite -c {class_name} {command.name}")
