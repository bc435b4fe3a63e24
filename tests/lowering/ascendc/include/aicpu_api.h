// A task's loads and stores are ordinary ones, so the builtins that it uses are recorded instead.
#pragma once
#include "recorder.h"

#define __atomic_load_n(pointer, order) recorder::LoadScalar(pointer, sizeof(*(pointer)))
#define __atomic_store_n(pointer, value, order) \
    recorder::StoreScalar(pointer, value, sizeof(*(pointer)))

namespace AscendC {
inline void DataStoreBarrier() {}
}  // namespace AscendC
