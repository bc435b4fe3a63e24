// The record, and a device with only memory. Its files are in the working directory:
//
//     record.txt      each call of the first run
//     memory_N.bin    allocation N as that run finds it, if the host has put anything there
//     result_N.bin    if it is there, what the host's Nth download after that run gets
#include "recorder.h"

#include <sys/mman.h>

#include <cstdio>
#include <cstring>
#include <map>

#include "acl/acl.h"

namespace {

// Each allocation has a range of addresses to itself, so that an address tells which it is in.
constexpr uint64_t kFirstAddress = uint64_t(1) << 44;
constexpr int kRangeBits = 32;
constexpr aclError kFailed = 100000;

struct Allocation {
    size_t bytes;
    bool is_known;  // Whether the host or a task has written to it.
    bool holds_events;
};

Allocation allocations[4096];
int allocation_count = 0;
enum { kBeforeRun, kInRun, kAfterRun } phase = kBeforeRun;
long handle_count = 0;
int download_count = 0;
FILE* record = std::fopen("record.txt", "w");

char* StartOf(uint64_t number) {
    return reinterpret_cast<char*>(kFirstAddress + (number << kRangeBits));
}

uint64_t Number(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

Allocation& AllocationOf(const void* pointer) {
    return allocations[(Number(pointer) - kFirstAddress) >> kRangeBits];
}

bool Fits(const void* pointer, size_t bytes) {
    return uint32_t(Number(pointer)) + bytes <= AllocationOf(pointer).bytes;
}

FILE* OpenNumbered(const char* stem, int number, const char* mode) {
    char name[64];
    std::snprintf(name, sizeof(name), "%s_%d.bin", stem, number);
    return std::fopen(name, mode);
}

void StartRun() {
    phase = kInRun;
    for (int number = 0; number < allocation_count; ++number) {
        recorder::Line("allocation", allocations[number].bytes);
        if (allocations[number].is_known) {
            FILE* file = OpenNumbered("memory", number, "wb");
            std::fwrite(StartOf(number), 1, allocations[number].bytes, file);
            std::fclose(file);
        }
    }
}

template <typename... Words>
aclError Recorded(const char* call, Words... words) {
    if (phase == kInRun) {
        recorder::Line(call, words...);
    }
    return ACL_SUCCESS;
}

aclError NewHandle(void** handle) {
    *handle = reinterpret_cast<void*>(++handle_count);
    return ACL_SUCCESS;
}

}  // namespace

namespace recorder {

bool is_cube = false;
int64_t core = 0;
int64_t blocks = 0;

// A counter rises by 1 at each poll here, so the last poll of a wait shows its count.
static struct {
    const void* counter;
    int64_t count;
    int64_t clock_reads;  // Between two polls.
} polling;

static void EndWait() {
    if (polling.counter != nullptr) {
        const auto wait = polling;
        polling = {};
        Line("WaitCounter", Number(wait.counter), wait.count, wait.clock_reads - 1);
    }
}

static int64_t Poll(const void* counter) {
    if (counter == polling.counter) {
        return ++polling.count;
    }
    EndWait();
    polling.counter = counter;
    return 0;
}

int64_t Tick() {
    static int64_t now = 0;
    polling.clock_reads += polling.count == 0;
    return ++now;
}

void Put(const char* word) {
    EndWait();
    std::fprintf(record, "%s ", word);
}

void Put(double number) { std::fprintf(record, "%.17g ", number); }
void EndLine() { std::fputc('\n', record); }
bool IsRecording() { return phase == kInRun; }
int StreamNumber(void* stream) { return Number(stream); }

// Gives the element as a signed integer.
static int64_t Load(const char* call, const void* address, int bytes) {
    Recorded(AllocationOf(address).is_known ? call : "LoadUnknown", Number(address), bytes);
    uint64_t bits = 0;
    std::memcpy(&bits, address, bytes);
    const int unused = 64 - 8 * bytes;
    return int64_t(bits << unused) >> unused;
}

int64_t LoadCached(const void* address, int bytes) { return Load("LoadCached", address, bytes); }

int64_t LoadScalar(const void* address, int bytes) {
    // The processors run one after another here, so no wait may really wait.
    if (AllocationOf(address).holds_events && bytes == 4) {
        return Poll(address);
    }
    if (AllocationOf(address).holds_events) {
        Recorded("WaitEvent", Number(address));
        return 1;
    }
    return Load("LoadScalar", address, bytes);
}

void StoreScalar(void* address, int64_t value, int bytes) {
    if (AllocationOf(address).holds_events) {
        Recorded(bytes == 4 ? "ResetCounter" : "Notify", Number(address), value);
        return;
    }
    Recorded("StoreScalar", Number(address), value, bytes);
    AllocationOf(address).is_known = true;
    std::memcpy(address, &value, bytes);
}

// Of UB, the recorder knows only the elements that scalar code has stored.
static std::map<uint32_t, int64_t> stored_in_ub;

int64_t LoadFromUb(uint32_t address, int bytes) {
    const bool is_known = stored_in_ub.count(address);
    Recorded(is_known ? "LoadFromUb" : "LoadUnknown", address, bytes);
    return is_known ? stored_in_ub[address] : 0;
}

void StoreToUb(uint32_t address, int64_t value, int bytes) {
    Recorded("StoreToUb", address, value, bytes);
    stored_in_ub[address] = value;
}

}  // namespace recorder

aclError aclInit(const char*) { return ACL_SUCCESS; }
aclError aclFinalize() { return ACL_SUCCESS; }
aclError aclrtSetDevice(int32_t) { return ACL_SUCCESS; }
aclError aclrtResetDevice(int32_t) { return ACL_SUCCESS; }
const char* aclrtGetSocName() { return "Ascend910B2"; }

aclError aclrtGetDeviceInfo(uint32_t, aclrtDevAttr, int64_t* value) {
    *value = 24;
    return ACL_SUCCESS;
}

aclError aclrtMalloc(void** memory, size_t bytes, aclrtMemMallocPolicy) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    *memory = mmap(StartOf(allocation_count), bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    allocations[allocation_count].bytes = bytes;
    return *memory == StartOf(allocation_count++) ? ACL_SUCCESS : kFailed;
}

aclError aclrtMemcpy(void* to, size_t room, const void* from, size_t bytes, aclrtMemcpyKind kind) {
    const bool is_upload = kind == ACL_MEMCPY_HOST_TO_DEVICE;
    if (bytes > room || !Fits(is_upload ? to : from, bytes)) {
        return kFailed;
    }
    std::memcpy(to, from, bytes);
    if (is_upload) {
        AllocationOf(to).is_known = true;
    }
    if (phase == kInRun && is_upload) {
        recorder::StoreScalar(to, *static_cast<const int32_t*>(from), bytes);
    } else if (phase == kInRun) {
        recorder::LoadScalar(from, bytes);
    } else if (phase == kAfterRun && bytes > 0) {
        if (FILE* file = is_upload ? nullptr : OpenNumbered("result", download_count++, "rb")) {
            bytes = std::fread(to, 1, bytes, file);
            std::fclose(file);
        }
        if (!is_upload) {
            recorder::Line("download", Number(from), bytes);
        }
    }
    return ACL_SUCCESS;
}

aclError aclrtMemset(void* to, size_t, int32_t value, size_t bytes) {
    AllocationOf(to).holds_events = value == 0 && bytes == AllocationOf(to).bytes;
    return ACL_SUCCESS;
}

aclError aclrtCreateStream(aclrtStream* stream) { return NewHandle(stream); }
aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t) { return NewHandle(event); }

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
    if (phase == kBeforeRun) {
        StartRun();
    }
    return Recorded("record_event", Number(stream), Number(event));
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
    return Recorded("stream_wait", Number(stream), Number(event));
}

aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent, aclrtEvent) {
    *milliseconds = 0.025f;
    return ACL_SUCCESS;
}

aclError aclrtSynchronizeStream(aclrtStream) { return Recorded("host_task"); }

aclError aclrtSynchronizeDevice() {
    phase = kAfterRun;
    return ACL_SUCCESS;
}

aclError aclrtCmoAsync(void* start, size_t bytes, aclrtCmoType, aclrtStream) {
    return Fits(start, bytes) ? Recorded("Prefetch", Number(start), bytes) : kFailed;
}

aclError aclrtValueWait(void* word, uint64_t value, uint32_t, aclrtStream) {
    return Fits(word, 8) && value == 1 ? Recorded("WaitEvent", Number(word)) : kFailed;
}

aclError aclrtValueWrite(void* word, uint64_t value, uint32_t, aclrtStream) {
    return Fits(word, 8) ? Recorded("Notify", Number(word), value) : kFailed;
}
