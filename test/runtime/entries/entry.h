/* What the hand-written entry points share. They stand in for the compiler's code. */
#pragma once

#include "tinsmith/abi.h"

#define ENTRY __attribute__((section(".entry"))) int32_t entry(const tin_abi_call *call)
