// How the host and the device refer to global memory.
#pragma once
#include <cstdint>

namespace sfumato {

using Address = uint64_t;

// An event is a word that one processor sets and others poll. Each has a cache line to itself.
constexpr int64_t kEventBytes = 64;
// A counter has a line of L2 to itself, since a line serves one core at a time.
constexpr int64_t kCounterBytes = 512;

}  // namespace sfumato
