// The part of the basic Ascend C API that sfumato emits, written from its documentation.
//
// Each call only records its arguments. Fields have their documented widths, so a value that is too
// large for one is cut off here as it would be on the chip. calls.py gives the calls a meaning.
#pragma once
#include <cstdint>

#include "recorder.h"

#define __aicore__
#define __gm__
#define __vector__
#define __cube__
#define __mix__(cubes, vectors)
#define __schedmode__(mode)
#define GM_ADDR uint8_t*
#define ASCEND_IS_AIC (recorder::is_cube)
#define ASCEND_IS_AIV (!recorder::is_cube)

using half = _Float16;
struct bfloat16_t {
    uint16_t bits;
};

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_FIX, PIPE_ALL };
enum class QuantMode_t { NoQuant, F322F16, F322BF16, DEQF16 };

namespace AscendC {

using recorder::Line;
using recorder::PutAll;

template <typename T> constexpr const char* kTypeName = nullptr;
template <> constexpr const char* kTypeName<float> = "f32";
template <> constexpr const char* kTypeName<half> = "f16";
template <> constexpr const char* kTypeName<bfloat16_t> = "bf16";
template <> constexpr const char* kTypeName<uint16_t> = "u16";
template <> constexpr const char* kTypeName<int8_t> = "i8";
template <> constexpr const char* kTypeName<uint8_t> = "u8";
template <> constexpr const char* kTypeName<int32_t> = "i32";
template <> constexpr const char* kTypeName<uint32_t> = "i32";
template <> constexpr const char* kTypeName<int64_t> = "i64";

// Tensors. Each is recorded as its memory, its type, its address and whether it bypasses L2.

enum class TPosition { VECCALC, A1, A2, B2, CO1, C2 };
enum class CacheMode { CACHE_MODE_NORMAL, CACHE_MODE_DISABLE };

template <typename T>
class LocalTensor {
public:
    LocalTensor(TPosition position, uint32_t address, uint32_t size)
        : position_(position), address_(address), size_(size) {}

    LocalTensor operator[](uint32_t index) const {
        return LocalTensor(position_, address_ + index * sizeof(T), size_ - index);
    }

    uint32_t GetSize() const { return size_; }

    uint64_t GetPhyAddr() const { return address_; }

    T GetValue(uint32_t index) const {
        return recorder::LoadFromUb(address_ + index * sizeof(T), sizeof(T));
    }

    void SetValue(uint32_t index, T value) const {
        recorder::StoreToUb(address_ + index * sizeof(T), value, sizeof(T));
    }

    void Put() const {
        const char* const memories[] = {"ub", "l1", "l0a", "l0b", "l0c", "bias"};
        PutAll("@", memories[int(position_)], kTypeName<T>, address_, 0);
    }

private:
    TPosition position_;
    uint32_t address_;
    uint32_t size_;
};

template <typename T>
class GlobalTensor {
public:
    void SetGlobalBuffer(T* start) { start_ = start; }
    void SetL2CacheHint(CacheMode mode) { mode_ = mode; }

    GlobalTensor operator[](uint64_t index) const {
        GlobalTensor moved = *this;
        moved.start_ += index;
        return moved;
    }

    T GetValue(uint64_t index) const { return recorder::LoadCached(start_ + index, sizeof(T)); }

    void Put() const { PutAll("@", "gm", kTypeName<T>, reinterpret_cast<uint64_t>(start_), mode_); }

private:
    T* start_ = nullptr;
    CacheMode mode_ = CacheMode::CACHE_MODE_NORMAL;
};

// The core, its scalar accesses and its synchronisation

inline int64_t GetBlockIdx() { return recorder::core; }
inline int64_t GetBlockNum() { return recorder::blocks; }
inline void InitSocState() { Line("InitSocState"); }
inline void Trap() { __builtin_trap(); }

enum class AtomicDtype { ATOMIC_NONE, ATOMIC_S32 = 4 };
enum class AtomicOp { ATOMIC_SUM };
enum class CacheLine { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class MemDsbT { ALL, DDR };

template <AtomicDtype type, AtomicOp op>
void SetStoreAtomicConfig() { Line("SetStoreAtomicConfig", type, op); }

template <typename T, CacheLine lines>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& at) { Line("CleanAndInvalid", at, lines); }

template <typename T>
void st_atomic(T value, T* address) { Line("StoreAtomic", uint64_t(address), value); }

template <MemDsbT kind>
void DataSyncBarrier() {}

inline int64_t GetSystemCycle() { return recorder::Tick(); }

template <typename T>
T ReadGmByPassDCache(T* address) { return recorder::LoadScalar(address, sizeof(T)); }

template <typename T>
void WriteGmByPassDCache(T* address, T value) { recorder::StoreScalar(address, value, sizeof(T)); }

// An event's number is 8 times its source pipe, plus its destination.
#define EVENT(from, to) from##_##to = 8 * PIPE_##from + PIPE_##to
#define BOTH_WAYS(a, b) EVENT(a, b), EVENT(b, a)
enum class HardEvent {
    BOTH_WAYS(MTE2, MTE1), BOTH_WAYS(MTE1, M), BOTH_WAYS(MTE2, V), BOTH_WAYS(MTE3, V),
    BOTH_WAYS(MTE3, MTE1), BOTH_WAYS(MTE2, M), BOTH_WAYS(M, FIX), BOTH_WAYS(MTE3, MTE2),
    BOTH_WAYS(S, V), BOTH_WAYS(S, MTE2), BOTH_WAYS(S, MTE3), BOTH_WAYS(MTE2, FIX),
    BOTH_WAYS(MTE3, FIX), BOTH_WAYS(MTE1, FIX),
};

template <HardEvent event> void SetFlag(int32_t id) { Line("SetFlag", event, id); }
template <HardEvent event> void WaitFlag(int32_t id) { Line("WaitFlag", event, id); }
template <pipe_t pipe> void PipeBarrier() { Line("PipeBarrier", pipe); }

template <uint8_t mode, pipe_t pipe>
void CrossCoreSetFlag(uint16_t id) { Line("CrossCoreSetFlag", mode, pipe, id); }
inline void CrossCoreWaitFlag(uint16_t id) { Line("CrossCoreWaitFlag", id); }

// Declares a struct of parameters, with a constructor that takes them all.
#define FIELD(type, name) type name;
#define ARGUMENT(type, name) type name,
#define ASSIGNMENT(type, name) this->name = name;
#define RECORDING(type, name) PutAll(name);
#define PARAMETERS(Name, EACH)                                  \
    struct Name {                                               \
        EACH(FIELD)                                             \
        Name(EACH(ARGUMENT) decltype(nullptr) = nullptr) { EACH(ASSIGNMENT) } \
        void Put() const { EACH(RECORDING) }                    \
    };

// Copies

#define COPY(X) X(uint16_t, count) X(uint16_t, length) X(uint16_t, srcGap) X(uint16_t, dstGap)
PARAMETERS(DataCopyParams, COPY)

#define COPY_EXT(X) \
    X(uint16_t, count) X(uint32_t, length) X(uint32_t, srcGap) X(uint32_t, dstGap) X(uint32_t, rsv)
PARAMETERS(DataCopyExtParams, COPY_EXT)

#define ND2NZ(X)                                                                           \
    X(uint16_t, ndNum) X(uint16_t, nValue) X(uint16_t, dValue) X(uint16_t, srcNdMatrixStride) \
    X(uint16_t, srcDValue) X(uint16_t, dstNzC0Stride) X(uint16_t, dstNzNStride)            \
    X(uint16_t, dstNzMatrixStride)
PARAMETERS(Nd2NzParams, ND2NZ)

template <typename T>
struct DataCopyPadExtParams {
    bool isPad = false;
    uint8_t leftPadding = 0, rightPadding = 0;
    T paddingValue = {};
    DataCopyPadExtParams() = default;
    DataCopyPadExtParams(bool pads, uint8_t left, uint8_t right, T value)
        : isPad(pads), leftPadding(left), rightPadding(right), paddingValue(value) {}
    void Put() const { PutAll(isPad, leftPadding, rightPadding, recorder::BitsOf(paddingValue)); }
};

template <typename T> void SetAtomicAdd() { Line("SetAtomic", 1, kTypeName<T>); }
template <typename T> void SetAtomicMax() { Line("SetAtomic", 2, kTypeName<T>); }
template <typename T> void SetAtomicMin() { Line("SetAtomic", 3, kTypeName<T>); }
inline void DisableDmaAtomic() { Line("DisableDmaAtomic"); }

template <typename T>
void DataCopyPad(LocalTensor<T> dst, GlobalTensor<T> src, DataCopyExtParams params,
                 DataCopyPadExtParams<T> padding) {
    Line("DataCopyPad", dst, src, params, padding);
}

template <typename T>
void DataCopyPad(GlobalTensor<T> dst, LocalTensor<T> src, DataCopyExtParams params) {
    Line("DataCopyPad", dst, src, params);
}

template <typename T>
void DataCopy(LocalTensor<T> dst, GlobalTensor<T> src, DataCopyParams params) {
    Line("CopyToL1", dst, src, params);
}

template <typename T>
void DataCopy(LocalTensor<T> dst, GlobalTensor<T> src, Nd2NzParams params) {
    Line("Nd2Nz", dst, src, params);
}

template <typename T, typename U>
void DataCopy(LocalTensor<T> dst, LocalTensor<U> src, DataCopyParams params) {
    Line("CopyToBias", dst, src, params);
}

// The cube

#define FILL(X) X(uint16_t, repeatTimes) X(uint16_t, blockNum) X(uint16_t, dstGap) X(T, initValue)
template <typename T>
PARAMETERS(InitConstValueParams, FILL)

#define LOAD_2D(X)                                                                        \
    X(uint16_t, startIndex) X(uint8_t, repeatTimes) X(uint16_t, srcStride) X(uint8_t, sid) \
    X(uint16_t, dstGap) X(bool, ifTranspose) X(uint8_t, addrMode)
PARAMETERS(LoadData2DParams, LOAD_2D)

#define LOAD_TURNED(X)                                                                        \
    X(uint16_t, startIndex) X(uint8_t, repeatTimes) X(uint16_t, srcStride) X(uint16_t, dstGap) \
    X(uint16_t, dstFracGap)
PARAMETERS(LoadData2dTransposeParams, LOAD_TURNED)

template <typename T>
struct LoadData3DParamsV2 {
    uint8_t padList[4] = {0, 0, 0, 0};
    uint16_t l1H = 0, l1W = 0, channelSize = 0, kExtension = 0, mExtension = 0;
    uint16_t kStartPt = 0, mStartPt = 0;
    uint8_t strideW = 1, strideH = 1, filterW = 1, filterH = 1;
    uint8_t dilationFilterW = 1, dilationFilterH = 1;
    bool enTranspose = false;
    void Put() const { PutAll(l1H, l1W, channelSize, kExtension, mExtension, enTranspose); }
};

struct IsResetLoad3dConfig {
    bool isSetFMatrix, isSetPadding;
};

struct MmadParams {
    uint16_t m = 0, n = 0, k = 0;
    uint8_t unitFlag = 0;
    bool kDirectionAlign = false, cmatrixInitVal = true;
    void Put() const { PutAll(m, n, k, unitFlag, kDirectionAlign, cmatrixInitVal); }
};

struct FixpipeParamsV220 {
    uint16_t nSize, mSize, srcStride;
    uint32_t dstStride;
    bool reluEn;
    QuantMode_t quantPre = QuantMode_t::NoQuant;
    uint64_t deqScalar = 0;
    uint8_t unitFlag = 0;
    FixpipeParamsV220(uint16_t n, uint16_t m, uint16_t src, uint32_t dst, bool relu)
        : nSize(n), mSize(m), srcStride(src), dstStride(dst), reluEn(relu) {}
    void Put() const {
        PutAll(nSize, mSize, srcStride, dstStride, reluEn, quantPre, deqScalar, unitFlag);
    }
};

template <typename T>
void Fill(LocalTensor<T> dst, InitConstValueParams<T> params) { Line("Fill", dst, params); }

template <typename T>
void LoadData(LocalTensor<T> dst, LocalTensor<T> src, LoadData2DParams params) {
    Line("LoadData2D", dst, src, params);
}

template <typename T, const IsResetLoad3dConfig& config>
void LoadData(LocalTensor<T> dst, LocalTensor<T> src, LoadData3DParamsV2<T> params) {
    static_assert(config.isSetFMatrix);
    if (!config.isSetPadding) {
        Line("LoadData3D", dst, src, params);
        return;
    }
    const uint8_t* pads = params.padList;
    Line("LoadPatches", dst, src, params, params.kStartPt, params.mStartPt, pads[0], pads[1],
         pads[2], pads[3], params.strideW, params.strideH, params.filterW, params.filterH,
         params.dilationFilterW, params.dilationFilterH);
}

template <typename T>
void LoadDataWithTranspose(LocalTensor<T> dst, LocalTensor<T> src, LoadData2dTransposeParams params) {
    Line("LoadDataWithTranspose", dst, src, params);
}

inline void SetMMRowMajor() {}

template <typename Sum, typename T>
void Mmad(LocalTensor<Sum> dst, LocalTensor<T> left, LocalTensor<T> right, MmadParams params) {
    Line("Mmad", dst, left, right, params);
}

template <typename Sum, typename T>
void Mmad(LocalTensor<Sum> dst, LocalTensor<T> left, LocalTensor<T> right, LocalTensor<Sum> bias,
          MmadParams params) {
    Line("Mmad", dst, left, right, params, bias);
}

template <typename T, typename Sum>
void Fixpipe(GlobalTensor<T> dst, LocalTensor<Sum> src, FixpipeParamsV220 params) {
    PipeBarrier<PIPE_FIX>();
    Line("Fixpipe", dst, src, params);
}

// The vector unit. A call with a count is recorded as the calls that it is documented to make.

enum class MaskMode { NORMAL, COUNTER };
enum class RoundMode { CAST_NONE, CAST_RINT, CAST_TRUNC, CAST_FLOOR, CAST_CEIL, CAST_ROUND };
enum class CMPMODE { LT, LE, EQ, NE, GT, GE };
enum class SELMODE { VSEL_TENSOR_TENSOR_MODE };
enum class ReduceType { SUM, MAX, MIN };
enum class ReduceOrder { ORDER_VALUE_INDEX, ORDER_ONLY_VALUE };
constexpr uint64_t MASK_PLACEHOLDER = 0;

#define UNARY(X) X(uint16_t, dstBlk) X(uint16_t, srcBlk) X(uint8_t, dstRep) X(uint8_t, srcRep)
PARAMETERS(UnaryRepeatParams, UNARY)

#define BINARY(X)                                                               \
    X(uint8_t, dstBlk) X(uint8_t, src0Blk) X(uint8_t, src1Blk) X(uint8_t, dstRep) \
    X(uint8_t, src0Rep) X(uint8_t, src1Rep)
PARAMETERS(BinaryRepeatParams, BINARY)

#define COPY_STEPS(X) X(uint16_t, dstBlk) X(uint16_t, srcBlk) X(uint16_t, dstRep) X(uint16_t, srcRep)
PARAMETERS(CopyRepeatParams, COPY_STEPS)

#define BROADCAST(X) X(uint16_t, dstBlk) X(uint16_t, dstRep)
PARAMETERS(BrcbRepeatParams, BROADCAST)

struct TransDataTo5HDParams {
    bool dstHighHalf = false, srcHighHalf = false;
    uint8_t repeatTimes = 1;
    uint16_t dstRepStride = 0, srcRepStride = 0;
    void Put() const { PutAll(dstHighHalf, srcHighHalf, repeatTimes, dstRepStride, srcRepStride); }
};

inline void SetMaskCount() { Line("SetMaskCount"); }
inline void SetMaskNorm() { Line("SetMaskNorm"); }
inline void ResetMask() { Line("SetVectorMask", 128); }
inline void SetDeqScale(half scale) { Line("SetDeqScale", scale); }

template <typename T>
void SetVectorMask(int32_t lanes) { Line("SetVectorMask", lanes); }

template <typename T, MaskMode mode>
void SetVectorMask(uint64_t high, uint64_t count) { Line("SetVectorMask", high ? -1 : count); }

template <bool isSetMask, typename... Words>
void Masked(const char* call, uint64_t mask, const Words&... words) {
    if (isSetMask) {
        SetVectorMask<float>(mask);
    }
    Line(call, words...);
}

template <typename... Words>
void Counted(const char* call, int32_t count, const Words&... words) {
    SetMaskCount();
    Masked<true>(call, count, words...);
    SetMaskNorm();
    ResetMask();
}

#define WITH_TWO_SOURCES(Name)                                                                 \
    template <typename T, bool isSetMask = true>                                               \
    void Name(LocalTensor<T> dst, LocalTensor<T> a, LocalTensor<T> b, uint64_t mask,           \
              uint8_t repeats, BinaryRepeatParams steps) {                                     \
        Masked<isSetMask>("Binary", mask, #Name, dst, a, b, repeats, steps);                   \
    }                                                                                          \
    template <typename T>                                                                      \
    void Name(LocalTensor<T> dst, LocalTensor<T> a, LocalTensor<T> b, int32_t count) {         \
        Counted("Binary", count, #Name, dst, a, b, 1, BinaryRepeatParams(1, 1, 1, 8, 8, 8));   \
    }

#define WITH_SCALAR(Name)                                                                      \
    template <typename T, bool isSetMask = true>                                               \
    void Name(LocalTensor<T> dst, LocalTensor<T> a, T scalar, uint64_t mask, uint8_t repeats,  \
              UnaryRepeatParams steps) {                                                       \
        Masked<isSetMask>("Unary", mask, #Name, dst, a, repeats, steps, scalar);               \
    }                                                                                          \
    template <typename T>                                                                      \
    void Name(LocalTensor<T> dst, LocalTensor<T> a, T scalar, int32_t count) {                 \
        Counted("Unary", count, #Name, dst, a, 1, UnaryRepeatParams(1, 1, 8, 8), scalar);      \
    }

#define WITH_ONE_SOURCE(Name)                                                                  \
    template <typename T, bool isSetMask = true>                                               \
    void Name(LocalTensor<T> dst, LocalTensor<T> a, uint64_t mask, uint8_t repeats,            \
              UnaryRepeatParams steps) {                                                       \
        Masked<isSetMask>("Unary", mask, #Name, dst, a, repeats, steps);                       \
    }                                                                                          \
    template <typename T>                                                                      \
    void Name(LocalTensor<T> dst, LocalTensor<T> a, int32_t count) {                           \
        Counted("Unary", count, #Name, dst, a, 1, UnaryRepeatParams(1, 1, 8, 8));              \
    }

WITH_TWO_SOURCES(Add) WITH_TWO_SOURCES(Sub) WITH_TWO_SOURCES(Mul) WITH_TWO_SOURCES(Div)
WITH_TWO_SOURCES(Max) WITH_TWO_SOURCES(Min) WITH_TWO_SOURCES(And) WITH_TWO_SOURCES(Or)
WITH_SCALAR(ShiftLeft) WITH_SCALAR(ShiftRight)
WITH_SCALAR(Adds) WITH_SCALAR(Muls) WITH_SCALAR(Maxs) WITH_SCALAR(Mins)
WITH_ONE_SOURCE(Relu) WITH_ONE_SOURCE(Abs) WITH_ONE_SOURCE(Exp) WITH_ONE_SOURCE(Ln)
WITH_ONE_SOURCE(Sqrt) WITH_ONE_SOURCE(Not)

template <typename T, typename U, bool isSetMask = true>
void Cast(LocalTensor<T> dst, LocalTensor<U> src, RoundMode mode, uint64_t mask, uint8_t repeats,
          UnaryRepeatParams steps) {
    Masked<isSetMask>("Cast", mask, dst, src, mode, repeats, steps);
}

template <typename T, typename U>
void Cast(LocalTensor<T> dst, LocalTensor<U> src, RoundMode mode, uint32_t count) {
    constexpr int wider = sizeof(T) > sizeof(U) ? sizeof(T) : sizeof(U);
    const UnaryRepeatParams dense(1, 1, 8 * sizeof(T) / wider, 8 * sizeof(U) / wider);
    Counted("Cast", count, dst, src, mode, 1, dense);
}

template <typename T, bool isSetMask = true>
void Duplicate(LocalTensor<T> dst, T value, uint64_t mask, uint8_t repeats, uint16_t block,
               uint8_t repeat) {
    Masked<isSetMask>("Duplicate", mask, dst, recorder::BitsOf(value), repeats, block, repeat);
}

template <typename T>
void Duplicate(LocalTensor<T> dst, T value, int32_t count) {
    Counted("Duplicate", count, dst, recorder::BitsOf(value), 1, 1, 8);
}

template <typename T, bool isSetMask = true>
void Copy(LocalTensor<T> dst, LocalTensor<T> src, uint64_t mask, uint8_t repeats,
          CopyRepeatParams steps) {
    Masked<isSetMask>("Copy", mask, dst, src, repeats, steps);
}

template <typename T, typename U>
void Compare(LocalTensor<U> dst, LocalTensor<T> a, LocalTensor<T> b, CMPMODE mode, uint64_t,
             uint8_t repeats, BinaryRepeatParams steps) {
    Line("Compare", dst, a, b, mode, repeats, steps);
}

template <typename T, typename U>
void Compares(LocalTensor<U> dst, LocalTensor<T> a, T scalar, CMPMODE mode, uint64_t,
              uint8_t repeats, UnaryRepeatParams steps) {
    Line("Compares", dst, a, scalar, mode, repeats, steps);
}

#define GATHER(X) X(uint8_t, srcBlk) X(uint16_t, repeats) X(uint16_t, srcRep) X(uint8_t, maskRep)
PARAMETERS(GatherMaskParams, GATHER)

template <typename T>
void GatherMask(LocalTensor<T> dst, LocalTensor<T> src, uint8_t pattern, bool counts, uint32_t mask,
                GatherMaskParams steps, uint64_t&) {
    Line("GatherMask", dst, src, pattern, counts, mask, steps);
}

template <typename T>
void Gather(LocalTensor<T> dst, LocalTensor<T> src, LocalTensor<uint32_t> offsets, uint32_t base,
            uint32_t count) {
    Line("Gather", dst, src, offsets, base, count, src.GetSize());
}

template <typename T>
void SetCmpMask(LocalTensor<T> src) { Line("SetCmpMask", src); }

template <typename T, SELMODE mode>
void Select(LocalTensor<T> dst, LocalTensor<T> a, LocalTensor<T> b, uint8_t repeats,
            BinaryRepeatParams steps) {
    Line("Select", dst, a, b, repeats, steps);
}

template <ReduceType type, typename T, typename U, bool isSetMask = true>
void ReduceRepeat(LocalTensor<T> dst, LocalTensor<U> src, int32_t mask, int32_t repeats,
                  int32_t dstRep, int32_t srcBlk, int32_t srcRep, ReduceOrder order) {
    Masked<isSetMask>("ReduceRepeat", mask, type, dst, src, repeats, dstRep, srcBlk, srcRep, order);
}

template <typename T>
void Brcb(LocalTensor<T> dst, LocalTensor<T> src, uint8_t repeats, BrcbRepeatParams steps) {
    Line("Brcb", dst, src, repeats, steps);
}

template <typename T>
void TransDataTo5HD(uint64_t dst[16], uint64_t src[16], TransDataTo5HDParams params) {
    PutAll("TransDataTo5HD", kTypeName<T>, params);
    for (int i = 0; i < 32; ++i) {
        PutAll(i < 16 ? dst[i] : src[i - 16]);
    }
    recorder::EndLine();
}

}  // namespace AscendC
