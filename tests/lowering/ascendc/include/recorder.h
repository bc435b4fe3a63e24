// A stand-in for a chip, which computes nothing. It writes each call as a line of a record.
#pragma once
#include <cstdint>
#include <cstring>

namespace recorder {

extern bool is_cube;
extern int64_t core;  // Among those of its kind.
extern int64_t blocks;

void Put(const char* word);
void Put(double number);
void EndLine();

inline void PutAll() {}

template <typename First, typename... Rest>
void PutAll(const First& first, const Rest&... rest) {
    if constexpr (__is_class(First)) {
        first.Put();
    } else if constexpr (__is_enum(First)) {
        Put(static_cast<double>(first));
    } else {
        Put(first);
    }
    PutAll(rest...);
}

template <typename... Words>
void Line(const char* call, const Words&... words) {
    PutAll(call, words...);
    EndLine();
}

// As a signed integer of its width, so that a NaN keeps its bits in the record.
template <typename T>
int64_t BitsOf(const T& value) {
    int64_t bits = 0;
    std::memcpy(&bits, &value, sizeof(T));
    const int unused = 64 - 8 * sizeof(T);
    return int64_t(uint64_t(bits) << unused) >> unused;
}

// Only the first run of the model is recorded.
bool IsRecording();
int64_t LoadScalar(const void* address, int bytes);
int64_t LoadCached(const void* address, int bytes);
void StoreScalar(void* address, int64_t value, int bytes);
int64_t LoadFromUb(uint32_t address, int bytes);
void StoreToUb(uint32_t address, int64_t value, int bytes);
int64_t Tick();
int StreamNumber(void* stream);

// What `kernel<<<block_count, 0, stream>>>(...)` becomes. The cores run one after another.
template <typename Body>
void Launch(const char* kind, int cubes, int vectors, int64_t block_count, void* stream, Body body) {
    if (!IsRecording()) {
        return;
    }
    Line("launch", kind, cubes, vectors, block_count, StreamNumber(stream));
    blocks = block_count;
    for (int turn = 0; turn < 2; ++turn) {
        is_cube = turn == 0;
        for (core = 0; core < blocks * (is_cube ? cubes : vectors); ++core) {
            Line("core", is_cube ? "cube" : "vector", core);
            body();
        }
    }
    Line("end");
}

template <typename Body>
void LaunchOnAicpu(void* stream, Body body) {
    if (IsRecording()) {
        Line("aicpu", StreamNumber(stream));
        body();
        Line("end");
    }
}

}  // namespace recorder

#define __global__
#define __aicpu__
