// The host's side of one run: the memory that it needs, and the steps that it puts on streams.
#pragma once
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "acl/acl.h"
#include "address.h"

#define CHECK_ACL(call) sfumato::CheckAcl(call, #call)

namespace sfumato {

constexpr int32_t kDevice = 0;

void CheckAcl(aclError status, const char* call);
void RequireCubeCores(int64_t count);

inline void Require(bool holds, const std::string& message) {
    if (!holds) {
        throw std::runtime_error(message);
    }
}

inline void StopAtBadIndex() { Require(false, "an index is outside its axis"); }

// The value for this repeat of a loop, from one for each.
template <typename... Values>
int64_t Pick(int64_t repeat, Values... values) {
    const int64_t all[] = {static_cast<int64_t>(values)...};
    return all[repeat];
}

// The value after the first condition that holds, or else the last one.
inline int64_t FirstCase(int64_t otherwise) { return otherwise; }

template <typename... Rest>
int64_t FirstCase(bool condition, int64_t value, Rest... rest) {
    return condition ? value : FirstCase(rest...);
}

// The memory lasts until the device is reset.
Address AllocateOnDevice(int64_t bytes);
void CopyToDevice(Address to, const void* from, int64_t bytes);
void CopyFromDevice(void* to, Address from, int64_t bytes);

// For tasks on the host.
template <typename T>
int64_t LoadScalar(Address address) {
    T value;
    CopyFromDevice(&value, address, sizeof(value));
    return value;
}

inline void StoreScalar(Address address, int32_t value) {
    CopyToDevice(address, &value, sizeof(value));
}

// For the SDMA engine's stream.
void Prefetch(void* stream, Address start, int64_t rows, int64_t bytes, int64_t stride);
void WaitEvent(void* stream, Address events, int64_t id);
void Notify(void* stream, Address events, int64_t id);

class Plan {
public:
    Plan(std::map<std::string, int64_t> sizes, std::vector<Address> weights,
         std::vector<Address> inputs);

    // Runs the model, and gives the time on the main stream in microseconds.
    double Run();

    const std::vector<Address> weights;
    const std::vector<Address> inputs;
    std::vector<Address> outputs;

    // DescribeModel uses the rest. It is called twice, first only to measure the workspace.

    int64_t Size(const std::string& name) const;
    Address Place(int64_t offset, int64_t bytes);
    Address Allocate(int64_t bytes);
    // The words by which the next launch and the tasks beside it signal each other.
    Address Events(int64_t count);
    // They are cleared only once, since each launch leaves them at 0.
    Address Counters(int64_t count);
    void Output(Address tensor) { outputs.push_back(tensor); }

    template <typename Args>
    Address Upload(const Args& args) {
        const Address table = Allocate(sizeof(args));
        if (!is_measuring_) {
            CopyToDevice(table, &args, sizeof(args));
        }
        return table;
    }

    template <typename Launcher, typename... Arguments>
    void Launch(Launcher launcher, int64_t blocks, Arguments... arguments) {
        AddLaunch([=](void* stream) {
            if (blocks > 0) {
                launcher(stream, blocks, arguments...);
            }
        });
    }

    // A task runs between the launches before and after it, or else beside the next one.
    template <typename Args>
    void OnAicpu(void (*launcher)(void*, Args), Args args) {
        BesideOnAicpu(launcher, args);
        AddLaunch([](void*) {});
    }

    template <typename Args>
    void BesideOnAicpu(void (*launcher)(void*, Args), Args args) {
        next_.aicpu = [=](void* stream) { launcher(stream, args); };
    }

    template <typename Args>
    void OnSdma(void (*task)(void*, Args), Args args) {
        AddLaunch([=](void* stream) { task(stream, args); });
    }

    template <typename Args>
    void BesideOnSdma(void (*task)(void*, Args), Args args) {
        next_.sdma = [=](void* stream) { task(stream, args); };
    }

    template <typename Args>
    void OnHost(void (*task)(Args), Args args) {
        next_.blocks_host = true;
        AddLaunch([=](void* stream) {
            CHECK_ACL(aclrtSynchronizeStream(stream));
            task(args);
        });
    }

private:
    using Work = std::function<void(void* stream)>;

    // A launch, with the tasks beside it.
    struct Step {
        Work main;
        Work aicpu;
        Work sdma;
        bool blocks_host = false;
        Address events = 0;
        int64_t event_bytes = 0;
        aclrtEvent may_start = nullptr;
        aclrtEvent aicpu_done = nullptr;
    };

    void AddLaunch(Work work);
    void Start(const Step& step);
    void QueueSdma(std::vector<const Step*>& started);

    const std::map<std::string, int64_t> sizes_;
    bool is_measuring_ = true;
    Address workspace_ = 0;
    int64_t workspace_bytes_ = 0;
    std::vector<Step> steps_;
    Step next_;
    aclrtStream main_ = nullptr;
    aclrtStream aicpu_ = nullptr;
    aclrtStream sdma_ = nullptr;
    aclrtEvent started_ = nullptr;
    aclrtEvent finished_ = nullptr;
};

// model.cpp defines these two.
extern const char* const kProgramDigest;
void DescribeModel(Plan& plan);

}  // namespace sfumato

#define SFUMATO_SCALAR static inline
#include "scalar.h"
