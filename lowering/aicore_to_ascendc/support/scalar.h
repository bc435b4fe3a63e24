// Scalar arithmetic, for every kind of processor. The file that includes it defines
// SFUMATO_SCALAR as the qualifiers of a function, and StopAtBadIndex.
#pragma once
#include <cstdint>

namespace sfumato {

SFUMATO_SCALAR int64_t Min(int64_t a, int64_t b) { return a < b ? a : b; }

SFUMATO_SCALAR int64_t Max(int64_t a, int64_t b) { return a > b ? a : b; }

SFUMATO_SCALAR int64_t FloorDiv(int64_t a, int64_t b) {
    const bool was_rounded_up = a % b != 0 && (a < 0) != (b < 0);
    return a / b - was_rounded_up;
}

SFUMATO_SCALAR int64_t CeilDiv(int64_t a, int64_t b) { return -FloorDiv(-a, b); }

SFUMATO_SCALAR int64_t ShiftLeft(int64_t a, int64_t b) { return uint64_t(a) << (b & 63); }

SFUMATO_SCALAR int64_t ShiftRight(int64_t a, int64_t b) { return a >> (b & 63); }

SFUMATO_SCALAR int64_t CheckIndex(int64_t index, int64_t limit) {
    if (index < 0 || index >= limit) {
        StopAtBadIndex();
    }
    return index;
}

// A negative index counts from the end.
SFUMATO_SCALAR int64_t WrapIndex(int64_t index, int64_t limit) {
    return CheckIndex(index < 0 ? index + limit : index, limit);
}

}  // namespace sfumato
