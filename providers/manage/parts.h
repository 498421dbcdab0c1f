/* The list of a sandbox's parts. */
#pragma once

/* Once, before the configuration is read, since parts bring options. */
void parts_register(void);
