/* Of all the journals' files, only those used last stay open: live runs cost no descriptors. */
#pragma once

/* Notes a use of *fd. Once many others have been used since, it is closed and becomes -1. */
void recent_use(int *fd);
void recent_close(int *fd);
