#include "plan.h"

#include <utility>

namespace sfumato {

static void* Pointer(Address address) { return reinterpret_cast<void*>(address); }

void CheckAcl(aclError status, const char* call) {
    if (status != ACL_SUCCESS) {
        throw std::runtime_error(std::string(call) + " failed with " + std::to_string(status));
    }
}

void RequireCubeCores(int64_t count) {
    int64_t present = 0;
    CHECK_ACL(aclrtGetDeviceInfo(kDevice, ACL_DEV_ATTR_CUBE_CORE_NUM, &present));
    Require(present >= count, "this chip has " + std::to_string(present) +
                                  " cube cores, but the program is for " + std::to_string(count) +
                                  "; emit it again with the right --target");
}

Address AllocateOnDevice(int64_t bytes) {
    void* memory = nullptr;
    CHECK_ACL(aclrtMalloc(&memory, Max(bytes, 1), ACL_MEM_MALLOC_HUGE_FIRST));
    return reinterpret_cast<Address>(memory);
}

void CopyToDevice(Address to, const void* from, int64_t bytes) {
    if (bytes > 0) {
        CHECK_ACL(aclrtMemcpy(Pointer(to), bytes, from, bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    }
}

void CopyFromDevice(void* to, Address from, int64_t bytes) {
    if (bytes > 0) {
        CHECK_ACL(aclrtMemcpy(to, bytes, Pointer(from), bytes, ACL_MEMCPY_DEVICE_TO_HOST));
    }
}

void Prefetch(void* stream, Address start, int64_t rows, int64_t bytes, int64_t stride) {
    for (int64_t row = 0; row < rows && bytes > 0; ++row) {
        void* const run = Pointer(start + row * stride);
        CHECK_ACL(aclrtCmoAsync(run, bytes, ACL_RT_CMO_TYPE_PREFETCH, stream));
    }
}

void WaitEvent(void* stream, Address events, int64_t id) {
    void* const word = Pointer(events + id * kEventBytes);
    CHECK_ACL(aclrtValueWait(word, 1, ACL_STREAM_WAIT_VALUE_EQ, stream));
}

void Notify(void* stream, Address events, int64_t id) {
    CHECK_ACL(aclrtValueWrite(Pointer(events + id * kEventBytes), 1, 0, stream));
}

Plan::Plan(std::map<std::string, int64_t> sizes, std::vector<Address> weights,
           std::vector<Address> inputs)
    : weights(std::move(weights)), inputs(std::move(inputs)), sizes_(std::move(sizes)) {
    DescribeModel(*this);
    is_measuring_ = false;
    workspace_ = AllocateOnDevice(workspace_bytes_);
    outputs.clear();
    steps_.clear();
    DescribeModel(*this);

    for (aclrtStream* stream : {&main_, &aicpu_, &sdma_}) {
        CHECK_ACL(aclrtCreateStream(stream));
    }
    for (aclrtEvent* event : {&started_, &finished_}) {
        CHECK_ACL(aclrtCreateEventExWithFlag(event, ACL_EVENT_TIME_LINE));
    }
    for (Step& step : steps_) {
        if (step.aicpu || step.sdma) {
            CHECK_ACL(aclrtCreateEventExWithFlag(&step.may_start, ACL_EVENT_SYNC));
            CHECK_ACL(aclrtCreateEventExWithFlag(&step.aicpu_done, ACL_EVENT_SYNC));
        }
    }
}

int64_t Plan::Size(const std::string& name) const {
    Require(sizes_.count(name) == 1, "the sample gives no size for " + name);
    return sizes_.at(name);
}

Address Plan::Place(int64_t offset, int64_t bytes) {
    workspace_bytes_ = Max(workspace_bytes_, offset + bytes);
    return workspace_ + offset;
}

Address Plan::Allocate(int64_t bytes) { return is_measuring_ ? 0 : AllocateOnDevice(bytes); }

Address Plan::Counters(int64_t count) {
    const int64_t bytes = count * kCounterBytes;
    const Address counters = Allocate(bytes);
    if (!is_measuring_) {
        CHECK_ACL(aclrtMemset(Pointer(counters), bytes, 0, bytes));
    }
    return counters;
}

Address Plan::Events(int64_t count) {
    if (next_.event_bytes == 0) {
        next_.event_bytes = count * kEventBytes;
        next_.events = Allocate(next_.event_bytes);
    }
    return next_.events;
}

void Plan::AddLaunch(Work work) {
    next_.main = std::move(work);
    steps_.push_back(std::exchange(next_, Step()));
}

void Plan::Start(const Step& step) {
    if (step.may_start != nullptr) {
        CHECK_ACL(aclrtRecordEvent(step.may_start, main_));
    }
    if (step.aicpu) {
        CHECK_ACL(aclrtStreamWaitEvent(aicpu_, step.may_start));
        step.aicpu(aicpu_);
        CHECK_ACL(aclrtRecordEvent(step.aicpu_done, aicpu_));
    }
    step.main(main_);
    if (step.aicpu) {
        CHECK_ACL(aclrtStreamWaitEvent(main_, step.aicpu_done));
    }
}

void Plan::QueueSdma(std::vector<const Step*>& started) {
    for (const Step* step : std::exchange(started, {})) {
        if (step->sdma) {
            CHECK_ACL(aclrtStreamWaitEvent(sdma_, step->may_start));
            step->sdma(sdma_);
        }
    }
}

double Plan::Run() {
    for (const Step& step : steps_) {
        if (step.event_bytes > 0) {
            const int64_t bytes = step.event_bytes;
            CHECK_ACL(aclrtMemset(Pointer(step.events), bytes, 0, bytes));
        }
    }
    CHECK_ACL(aclrtRecordEvent(started_, main_));
    // Prefetches take the host many calls. So it makes those only when it has queued all the
    // launches that it can, which is at the end or before it must wait for the device.
    std::vector<const Step*> started;
    for (const Step& step : steps_) {
        if (step.blocks_host) {
            QueueSdma(started);
        }
        Start(step);
        started.push_back(&step);
    }
    CHECK_ACL(aclrtRecordEvent(finished_, main_));
    QueueSdma(started);
    CHECK_ACL(aclrtSynchronizeDevice());
    float milliseconds = 0;
    CHECK_ACL(aclrtEventElapsedTime(&milliseconds, started_, finished_));
    return milliseconds * 1000.0;
}

}  // namespace sfumato
