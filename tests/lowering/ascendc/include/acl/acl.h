// The calls of ACL that the host program uses. recorder.cpp defines them.
#pragma once
#include <cstddef>
#include <cstdint>

using aclError = int;
using aclrtStream = void*;
using aclrtEvent = void*;

constexpr aclError ACL_SUCCESS = 0;
constexpr uint32_t ACL_EVENT_SYNC = 1;
constexpr uint32_t ACL_EVENT_TIME_LINE = 8;
constexpr uint32_t ACL_STREAM_WAIT_VALUE_EQ = 1;

enum aclrtMemMallocPolicy { ACL_MEM_MALLOC_HUGE_FIRST };
enum aclrtMemcpyKind { ACL_MEMCPY_HOST_TO_DEVICE = 1, ACL_MEMCPY_DEVICE_TO_HOST };
enum aclrtCmoType { ACL_RT_CMO_TYPE_PREFETCH };
enum aclrtDevAttr { ACL_DEV_ATTR_CUBE_CORE_NUM = 102 };

aclError aclInit(const char* configuration);
aclError aclFinalize();
aclError aclrtSetDevice(int32_t device);
aclError aclrtResetDevice(int32_t device);
aclError aclrtGetDeviceInfo(uint32_t device, aclrtDevAttr attribute, int64_t* value);
const char* aclrtGetSocName();
aclError aclrtMalloc(void** memory, size_t bytes, aclrtMemMallocPolicy policy);
aclError aclrtMemcpy(void* to, size_t room, const void* from, size_t bytes, aclrtMemcpyKind kind);
aclError aclrtMemset(void* to, size_t room, int32_t value, size_t bytes);
aclError aclrtCreateStream(aclrtStream* stream);
aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t flag);
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream);
aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event);
aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent start, aclrtEvent end);
aclError aclrtSynchronizeStream(aclrtStream stream);
aclError aclrtSynchronizeDevice();
aclError aclrtCmoAsync(void* start, size_t bytes, aclrtCmoType type, aclrtStream stream);
aclError aclrtValueWait(void* word, uint64_t value, uint32_t flag, aclrtStream stream);
aclError aclrtValueWrite(void* word, uint64_t value, uint32_t flag, aclrtStream stream);
