// The constants of the machine that heapsnap is built for.
#pragma once

#include "arch/x86_64/constants.h"
