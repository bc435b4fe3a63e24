// What the kernels use beside the basic Ascend C API. Each function is one aicore operation.
#pragma once
#include "kernel_operator.h"
#include "c_api/asc_simd.h"
#include "launches.h"

namespace sfumato {
__aicore__ inline void StopAtBadIndex() { AscendC::Trap(); }
}  // namespace sfumato

#define SFUMATO_SCALAR __aicore__ static inline
#include "scalar.h"

namespace sfumato {

// Blocks and sub-kernels

// A block is one core of this kind or, for Mix, a cube core with its two vector cores.
enum class Cores { Cube, Vector, Mix };

// GetBlockIdx numbers the cores of one kind, also in a mix launch.
template <Cores cores>
__aicore__ inline int64_t BlockId() {
    if ASCEND_IS_AIV {
        return cores == Cores::Mix ? AscendC::GetBlockIdx() / 2 : AscendC::GetBlockIdx();
    }
    return AscendC::GetBlockIdx();
}

template <Cores cores>
__aicore__ inline int64_t SubBlockId() {
    if ASCEND_IS_AIV {
        return cores == Cores::Mix ? AscendC::GetBlockIdx() % 2 : 0;
    }
    return 0;
}

template <Cores cores>
__aicore__ inline bool TakesPart(int64_t first, int64_t blocks) {
    const bool is_inside = first <= BlockId<cores>() && BlockId<cores>() < first + blocks;
    if ASCEND_IS_AIV {
        return cores != Cores::Cube && is_inside;
    }
    return cores != Cores::Vector && is_inside;
}

// A sub-kernel's code is laid out several times, so that the cores do not all fetch one address.
template <typename Kernel, int Copy>
__aicore__ inline bool IsOwnCopy() {
    return AscendC::GetBlockIdx() % Kernel::copies == Copy;
}

// Runs a sub-kernel on `blocks` blocks of its kind, from `first` on. It orders nothing.
template <typename Kernel, int Copy = 0, typename... Arguments>
__aicore__ inline void Call(int64_t first, int64_t blocks, Arguments... arguments) {
    if constexpr (Copy < Kernel::copies) {
        if (!IsOwnCopy<Kernel, Copy>()) {
            Call<Kernel, Copy + 1>(first, blocks, arguments...);
        } else if (TakesPart<Kernel::cores>(first, blocks)) {
            Kernel::template Run<Copy>(first, blocks, arguments...);
        }
    }
}

// Starts to fetch a sub-kernel's code into the ICache. The length is in units of 2 KiB.
template <typename Kernel, int Copy = 0>
__aicore__ inline void Preload(int64_t first, int64_t blocks, int64_t length) {
    if constexpr (Copy < Kernel::copies) {
        if (!IsOwnCopy<Kernel, Copy>()) {
            Preload<Kernel, Copy + 1>(first, blocks, length);
        } else if (TakesPart<Kernel::cores>(first, blocks)) {
            asc_icache_preload(reinterpret_cast<const void*>(&Kernel::template Run<Copy>), length);
        }
    }
}

// Gives the slots of a buffer in turn.
template <int Period>
struct Rotation {
    int64_t slot = Period - 1;

    __aicore__ inline int64_t Next() {
        slot = slot + 1 < Period ? slot + 1 : 0;
        return slot;
    }
};

// Global memory

__aicore__ inline GM_ADDR Gm(Address address) { return reinterpret_cast<GM_ADDR>(address); }

// The piece through which a cube core and its vector cores exchange tiles.
__aicore__ inline GM_ADDR OwnScratch(GM_ADDR scratch) {
    return scratch + BlockId<Cores::Mix>() * kScratchBytes;
}

template <typename T>
__aicore__ inline AscendC::GlobalTensor<T> Global(GM_ADDR address, bool bypass_l2 = false) {
    AscendC::GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(address));
    if (bypass_l2) {
        tensor.SetL2CacheHint(AscendC::CacheMode::CACHE_MODE_DISABLE);
    }
    return tensor;
}

// An ordinary read, through the data cache. It is for tensors that no kernel writes. The host may
// change those between launches, since the compiler ends each launch with a flush of that cache.
template <typename T>
__aicore__ inline int64_t LoadCached(GM_ADDR address) {
    return Global<T>(address).GetValue(0);
}

// These go past the data cache, which would hold on to what an earlier sub-kernel read.
template <typename T>
__aicore__ inline int64_t LoadScalar(GM_ADDR address) {
    return AscendC::ReadGmByPassDCache(reinterpret_cast<__gm__ T*>(address));
}

template <typename T>
__aicore__ inline void StoreScalar(GM_ADDR address, T value) {
    AscendC::WriteGmByPassDCache(reinterpret_cast<__gm__ T*>(address), value);
}

// A tensor must start at a block of UB, so these take the block that holds the address.
template <typename T>
__aicore__ inline AscendC::LocalTensor<T> BlockAround(int64_t address) {
    return AscendC::LocalTensor<T>(AscendC::TPosition::VECCALC, address / 32 * 32, 32 / sizeof(T));
}

template <typename T>
__aicore__ inline int64_t LoadFromUb(int64_t address) {
    return BlockAround<T>(address).GetValue(address % 32 / sizeof(T));
}

template <typename T>
__aicore__ inline void StoreToUb(int64_t address, T value) {
    BlockAround<T>(address).SetValue(address % 32 / sizeof(T), value);
}

__aicore__ inline void Notify(GM_ADDR events, int64_t id) {
    const auto word = reinterpret_cast<__gm__ int64_t*>(events + id * kEventBytes);
    AscendC::WriteGmByPassDCache(word, int64_t(1));
}

__aicore__ inline void WaitEvent(GM_ADDR events, int64_t id) {
    while (LoadScalar<int64_t>(events + id * kEventBytes) == 0) {
    }
}

// Counters. `expected` has, for each, the raises that this core's waits ask for.

__aicore__ inline GM_ADDR CounterAt(GM_ADDR counters, int64_t id) {
    return counters + id * kCounterBytes;
}

// The atomic store goes through the data cache, so its line is dropped before and written after.
__aicore__ inline void RaiseCounter(GM_ADDR counters, int64_t id) {
    using namespace AscendC;
    GM_ADDR address = CounterAt(counters, id);
    SetStoreAtomicConfig<AtomicDtype::ATOMIC_S32, AtomicOp::ATOMIC_SUM>();
    DataCacheCleanAndInvalid<int32_t, CacheLine::SINGLE_CACHE_LINE>(Global<int32_t>(address));
    st_atomic<int32_t>(1, reinterpret_cast<__gm__ int32_t*>(address));
    DataCacheCleanAndInvalid<int32_t, CacheLine::SINGLE_CACHE_LINE>(Global<int32_t>(address));
    DataSyncBarrier<MemDsbT::DDR>();
}

__aicore__ inline void ExpectCounter(int32_t* expected, int64_t id, int64_t raises) {
    expected[id] += raises;
}

// The system's cycle counter ticks at 50 MHz.
__aicore__ inline void Pause(int64_t cycles) {
    const int64_t end = AscendC::GetSystemCycle() + (cycles * 50 + kClockMhz / 2) / kClockMhz;
    while (AscendC::GetSystemCycle() < end) {
    }
}

__aicore__ inline void WaitCounter(
    GM_ADDR counters, const int32_t* expected, int64_t id, int64_t pause) {
    while (expected[id] > 0 && LoadScalar<int32_t>(CounterAt(counters, id)) < expected[id]) {
        Pause(pause);
    }
}

__aicore__ inline void ResetCounter(GM_ADDR counters, int64_t id) {
    StoreScalar(CounterAt(counters, id), int32_t(0));
    AscendC::DataSyncBarrier<AscendC::MemDsbT::DDR>();
}

// Scalar floats. Scalar code holds each as its bits, in a signed integer.

template <typename To, typename From>
__aicore__ inline To Reinterpret(From from) {
    static_assert(sizeof(To) == sizeof(From));
    union {
        From from;
        To to;
    } both = {from};
    return both.to;
}

__aicore__ inline uint32_t FloatBits(float number) { return Reinterpret<uint32_t>(number); }
__aicore__ inline float AsFloat(int64_t bits) { return Reinterpret<float>(int32_t(bits)); }
__aicore__ inline half AsHalf(int64_t bits) { return Reinterpret<half>(int16_t(bits)); }
__aicore__ inline int64_t Bits(float number) { return Reinterpret<int32_t>(number); }
__aicore__ inline int64_t Bits(half number) { return Reinterpret<int16_t>(number); }

__aicore__ inline float FloatMax(float a, float b) { return a >= b || a != a ? a : b; }
__aicore__ inline float FloatMin(float a, float b) { return a <= b || a != a ? a : b; }

// C++ leaves the result open for NaN and for a number that does not fit.
__aicore__ inline int64_t ToInteger(float number) {
    if (number != number) {
        return 0;
    }
    return number >= 0x1p63f ? INT64_MAX : number <= -0x1p63f ? INT64_MIN : int64_t(number);
}

// The vector unit

// Between these two, an instruction covers `count` elements, however many repeats that takes.
__aicore__ inline void BeginCount(int64_t count) {
    AscendC::SetMaskCount();
    AscendC::SetVectorMask<float, AscendC::MaskMode::COUNTER>(0, count);
}

__aicore__ inline void EndCount() {
    AscendC::SetMaskNorm();
    AscendC::ResetMask();
}

// Keeps the lanes of a pattern, of the first `lanes` in each row, and stores those densely.
enum Pattern : uint8_t { kEvenLanes = 1, kOddLanes = 2, kAllLanes = 7 };

template <typename T>
__aicore__ inline void Pick(const AscendC::LocalTensor<T>& dst, const AscendC::LocalTensor<T>& src,
                            Pattern pattern, int64_t lanes, int64_t rows = 1,
                            int64_t stride_blocks = 0) {
    uint64_t kept = 0;
    const AscendC::GatherMaskParams steps(1, rows, stride_blocks, 0);
    AscendC::GatherMask(dst, src, uint8_t(pattern), /*reduceMode=*/true, lanes, steps, kept);
}

// Rounds to the nearest bf16, and to the even one at a tie.
__aicore__ inline uint16_t Bfloat16Bits(float number) {
    const uint32_t bits = FloatBits(number);
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Transposes one row or one column of tiles. A tile has 16 rows, and 16 columns or 8 of 32 bits.
// Strides are in bytes. Rows that the matrix lacks repeat its last one, and the results of columns
// that it lacks go to the UB address `spill`.
template <typename T>
__aicore__ inline void TransposeTiles(const AscendC::LocalTensor<T>& dst,
                                      const AscendC::LocalTensor<T>& src, int64_t rows,
                                      int64_t columns, int64_t dst_stride, int64_t src_stride,
                                      int64_t spill = 0) {
    constexpr int64_t kBlock = 32;
    constexpr int64_t kRows = 16;
    constexpr int64_t kBlocksInResultRow = sizeof(T) == 4 ? 2 : 1;
    constexpr int64_t kColumns = kRows / kBlocksInResultRow;
    const int64_t to = (uint64_t)dst.GetPhyAddr();
    const int64_t from = (uint64_t)src.GetPhyAddr();

    AscendC::TransDataTo5HDParams params;
    params.repeatTimes = CeilDiv(rows, kRows) * CeilDiv(columns, kColumns);
    // With 8 bits, a row of a tile is either half of a block.
    params.dstHighHalf = to % kBlock != 0;
    params.srcHighHalf = from % kBlock != 0;
    // With one repeat the strides must stay 0, or the chip would add them to the first addresses.
    if (rows > kRows) {
        params.dstRepStride = kBlocksInResultRow;
        params.srcRepStride = kRows * src_stride / kBlock;
    } else if (columns > kColumns) {
        params.dstRepStride = kColumns * dst_stride / kBlock;
        params.srcRepStride = 1;
    }

    uint64_t dst_list[kRows];
    uint64_t src_list[kRows];
    for (int64_t i = 0; i < kRows; ++i) {
        const int64_t column = i / kBlocksInResultRow;
        // If one block holds a row of the result, both halves of the tile write it, alike.
        const bool is_short = kBlocksInResultRow == 2 && rows <= kRows / 2;
        const int64_t block = is_short ? 0 : i % kBlocksInResultRow;
        const int64_t row = Min(is_short ? i % (kRows / 2) : i, rows - 1);
        const int64_t row_start = column < columns ? to - to % kBlock + column * dst_stride : spill;
        dst_list[i] = row_start + block * kBlock;
        src_list[i] = from - from % kBlock + row * src_stride;
    }
    AscendC::TransDataTo5HD<T>(dst_list, src_list, params);
}

// The cube

// The load sets the image's size itself. It needs no value for padding.
constexpr AscendC::IsResetLoad3dConfig kKeepPadding = {true, false};
// The load also sets the value for padding, which is 0 by default.
constexpr AscendC::IsResetLoad3dConfig kPadWithZeros = {true, true};

// An image of one line of `pitch` pixels, under a filter of 1 by 1, is a matrix in L1's layout.
template <typename T>
__aicore__ inline void LoadAsImage(const AscendC::LocalTensor<T>& dst,
                                   const AscendC::LocalTensor<T>& src, int64_t rows,
                                   int64_t columns, int64_t pitch, bool transpose) {
    constexpr int64_t kWidth = 32 / sizeof(T);
    AscendC::LoadData3DParamsV2<T> params;
    params.l1H = 1;
    params.l1W = pitch;
    params.channelSize = CeilDiv(columns, kWidth) * kWidth;
    params.kExtension = params.channelSize;
    params.mExtension = rows;
    params.enTranspose = transpose;
    AscendC::LoadData<T, kKeepPadding>(dst, src, params);
}

// Loads a left operand whose rows run along k.
template <typename T>
__aicore__ inline void LoadMatrix(const AscendC::LocalTensor<T>& dst,
                                  const AscendC::LocalTensor<T>& src, int64_t rows, int64_t columns,
                                  int64_t pitch) {
    LoadAsImage(dst, src, CeilDiv(rows, 16) * 16, columns, pitch, false);
}

// Loads either operand from a matrix in which k runs down the rows.
template <typename T>
__aicore__ inline void LoadTurnedMatrix(const AscendC::LocalTensor<T>& dst,
                                        const AscendC::LocalTensor<T>& src, int64_t rows,
                                        int64_t columns, int64_t pitch) {
    constexpr int64_t kWidth = 32 / sizeof(T);
    LoadAsImage(dst, src, CeilDiv(rows, kWidth) * kWidth, columns, pitch, true);
}

// An image in L1, and the zeros around it.
struct Image {
    __aicore__ Image(int64_t height, int64_t width, int64_t channels, int64_t top, int64_t left,
                     int64_t bottom, int64_t right)
        : height(height), width(width), channels(channels), top(top), left(left), bottom(bottom),
          right(right) {}
    int64_t height, width, channels, top, left, bottom, right;
};

struct Window {
    __aicore__ Window(int64_t height, int64_t width, int64_t step_y, int64_t step_x,
                      int64_t dilation_y, int64_t dilation_x)
        : height(height), width(width), step_y(step_y), step_x(step_x), dilation_y(dilation_y),
          dilation_x(dilation_x) {}
    int64_t height, width, step_y, step_x, dilation_y, dilation_x;
};

// Loads a left operand that has a row for each place of a window on an image.
template <typename T>
__aicore__ inline void LoadPatches(const AscendC::LocalTensor<T>& dst,
                                   const AscendC::LocalTensor<T>& src, Image image, Window window,
                                   int64_t first_row, int64_t first_column, int64_t rows,
                                   int64_t columns) {
    const int64_t reach_y = (window.height - 1) * window.dilation_y + 1;
    const int64_t reach_x = (window.width - 1) * window.dilation_x + 1;
    const int64_t lines = (image.top + image.height + image.bottom - reach_y) / window.step_y + 1;
    const int64_t length = (image.left + image.width + image.right - reach_x) / window.step_x + 1;
    AscendC::LoadData3DParamsV2<T> params;
    params.padList[0] = image.left;
    params.padList[1] = image.right;
    params.padList[2] = image.top;
    params.padList[3] = image.bottom;
    params.l1H = image.height;
    params.l1W = image.width;
    params.channelSize = image.channels;
    params.kExtension = columns;
    // The load takes whole fractals, unless it reaches the last row of the matrix.
    params.mExtension = Min(CeilDiv(rows, 16) * 16, lines * length - first_row);
    params.kStartPt = first_column;
    params.mStartPt = first_row;
    params.strideW = window.step_x;
    params.strideH = window.step_y;
    params.filterW = window.width;
    params.filterH = window.height;
    params.dilationFilterW = window.dilation_x;
    params.dilationFilterH = window.dilation_y;
    AscendC::LoadData<T, kPadWithZeros>(dst, src, params);
}

// With `init` the sums start afresh. A unit flag of 2 makes an mmad wait, block by block, for the
// fixpipe of the result before. 3 also hands each block on to the next fixpipe. `pads_k` is for a
// left operand of f32 that was turned, which makes k a multiple of 16.
__aicore__ inline AscendC::MmadParams Product(int64_t m, int64_t n, int64_t k, bool init,
                                              int64_t unit_flag = 0, bool pads_k = false) {
    AscendC::MmadParams params;
    params.m = m;
    params.n = n;
    params.k = k;
    params.cmatrixInitVal = init;
    params.unitFlag = unit_flag;
    params.kDirectionAlign = pads_k;
    return params;
}

// Sums that start afresh start from the bias.
template <typename Sum, typename T>
__aicore__ inline void MmadWithBias(const AscendC::LocalTensor<Sum>& sums,
                                    const AscendC::LocalTensor<T>& left,
                                    const AscendC::LocalTensor<T>& right,
                                    const AscendC::LocalTensor<Sum>& bias,
                                    AscendC::MmadParams params) {
    if (params.cmatrixInitVal) {
        params.cmatrixInitVal = false;
        AscendC::Mmad(sums, left, right, bias, params);
    } else {
        AscendC::Mmad(sums, left, right, params);
    }
}

// Stores rows that are `stride` elements apart. In L0C, a column block has `pitch` rows.
__aicore__ inline AscendC::FixpipeParamsV220 RowMajor(int64_t rows, int64_t columns, int64_t stride,
                                                      int64_t pitch, QuantMode_t conversion,
                                                      bool relu, int64_t unit_flag,
                                                      float scale = 1.0f) {
    AscendC::FixpipeParamsV220 params(columns, rows, pitch, stride, relu);
    params.quantPre = conversion;
    params.deqScalar = FloatBits(scale);
    params.unitFlag = unit_flag;
    return params;
}

}  // namespace sfumato
