"""What a shell command or an SQL query would do, as facts for rules. Nothing here runs anything."""

from signoff.processors.command_analysis.shell import shell_facts
from signoff.processors.command_analysis.sql import sql_facts

__all__ = ["shell_facts", "sql_facts"]
