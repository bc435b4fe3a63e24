// One vector core adds the same 4096 floats `adds` times, with its operands at chosen addresses.
// It follows the example bank_conflict_ub of cannmirror/asc-devkit.
//
// x is at address 0 of UB, y at `y_at` and z at `z_at`. With `broadcast`, repeat r reads block r
// of x eight times.
builtin.module attributes {model.defaults = {adds = #model.shape<[0]>, broadcast = #model.shape<[0]>}} {
  aicore.kernel vector @repeated_add(%x: !aicore.buffer<gm>, %y: !aicore.buffer<gm>, %z: !aicore.buffer<gm>,
                                     %adds: index, %y_at: index, %z_at: index, %x_block: index, %x_repeat: index) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %ub = aicore.buffer ub 196608 at 0
    aicore.copy %ub, %x bytes=16384
    aicore.copy %ub[%y_at], %y bytes=16384
    aicore.pipe_barrier all

    // The authors time this loop alone. Their source has no barrier in it, but their compiler
    // by default puts one between vector instructions that write the same tensor.
    scf.for %add = %c0 to %adds step %c1 {
      aicore.vadd f32 %ub[%z_at], %ub, %ub[%y_at] repeats=64 a_block=%x_block a_repeat=%x_repeat
      aicore.pipe_barrier v
    }

    aicore.pipe_barrier all
    aicore.copy %z, %ub[%z_at] bytes=16384
  }

  func.func @main(%x: !model.tensor<f32[4096]>, %y: !model.tensor<f32[4096]>) -> !model.tensor<f32[4096]> {
    %adds = model.size [adds]
    %y_at = model.size [y_at]
    %z_at = model.size [z_at]
    %x_block = model.size [1 - broadcast]
    %x_repeat = model.size [8 - 7*broadcast]
    %z = model.alloc : f32[4096]
    aicore.launch @repeated_add(%x, %y, %z, %adds, %y_at, %z_at, %x_block, %x_repeat) blocks 1
    func.return %z : !model.tensor<f32[4096]>
  }
}
