#pragma once
#include "recorder.h"

inline void asc_icache_preload(const void* code, int64_t length) {
    recorder::Line("Preload", reinterpret_cast<uint64_t>(code), length);
}
