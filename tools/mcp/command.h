/* sbxfs mcp, for the table of subcommands. */
#pragma once

#define MCP_USAGE "[SANDBOX] [--provider P] [-o KEY=VALUE...]"
#define MCP_HELP                                                                                   \
    "  -o, --option KEY=VALUE  for the sandbox that it makes, such as project=DIR\n"               \
    "      --provider P        where to make it, in place of local\n"                              \
    "\nWithout SANDBOX it makes one at the first call of a tool. It destroys that one when the\n"  \
    "client leaves, unless it is a project with changes.\n"

int mcp_command(int argc, char **argv);
