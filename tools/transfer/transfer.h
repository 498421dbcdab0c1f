#pragma once

int push_command(int argc, char **argv);
int pull_command(int argc, char **argv);
