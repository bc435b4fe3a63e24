// What the tasks on the AICPU use. It reads and writes global memory as any processor does.
#pragma once
#include <cstdlib>

#include "address.h"
#include "aicpu_api.h"

namespace sfumato {

static inline void StopAtBadIndex() { std::abort(); }

template <typename T>
static inline int64_t LoadScalar(Address address) {
    return __atomic_load_n(reinterpret_cast<T*>(address), __ATOMIC_ACQUIRE);
}

static inline void StoreScalar(Address address, int32_t value) {
    __atomic_store_n(reinterpret_cast<int32_t*>(address), value, __ATOMIC_RELEASE);
}

static inline void Notify(Address events, int64_t id) {
    AscendC::DataStoreBarrier();
    __atomic_store_n(reinterpret_cast<int64_t*>(events + id * kEventBytes), 1, __ATOMIC_RELEASE);
}

static inline void WaitEvent(Address events, int64_t id) {
    while (LoadScalar<int64_t>(events + id * kEventBytes) == 0) {
    }
}

}  // namespace sfumato

#define SFUMATO_SCALAR static inline
#include "scalar.h"
