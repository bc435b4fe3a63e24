// Repeats a few instructions on each core, for the microbenchmarks of benchmarks/vendor_gap.py,
// which fills in each name that follows a dollar sign. Each trip has its own 512 KiB of %x, at %at.
aicore.kernel $unit @probe(%x: !aicore.buffer<gm>) {
  %trip_bytes = arith.constant 524288 : index
  %core_bytes = arith.constant $core_bytes : index
  %length = arith.constant $length : index
  %one = arith.constant 1065353216 : index  // The bits of 1.0.
  %a = aicore.buffer $memory 65536 at 0
  %b = aicore.buffer $memory 512 at 65536
  %core = aicore.block_id
  $setup
  %end = arith.addi %start, %length : index
  scf.for %at = %start to %end step %trip_bytes {
    $body
  }
}

func.func @main(%x: !model.tensor<i8[$cores, $core_bytes]>) -> !model.tensor<i8[$cores, $core_bytes]> {
  aicore.launch @probe(%x) blocks $cores
  func.return %x : !model.tensor<i8[$cores, $core_bytes]>
}
