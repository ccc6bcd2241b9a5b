// Empty functions on which heapsnap times what a uprobe costs.
#pragma once

/** The kernel emulates the first instruction of these two. */
void calibrate_emulated(void);
void calibrate_returning(void);

/** It has to step through that of this one. */
void calibrate_stepped(void);
