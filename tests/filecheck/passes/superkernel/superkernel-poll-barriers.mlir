// RUN: sfumato-opt %s --split-input-file -p superkernel-merge,superkernel-poll-barriers | filecheck %s
// RUN: sfumato-opt %s --split-input-file -p superkernel-merge,superkernel-early-start,superkernel-poll-barriers | filecheck %s --check-prefix=EARLY
// RUN: sfumato-opt %s --split-input-file -p superkernel-merge,superkernel-place-calls,superkernel-early-start,superkernel-poll-barriers | filecheck %s --check-prefix=PLACED

// Each core writes its own word and reads everyone's. The second barrier has other words.
// CHECK-LABEL: aicore.kernel combined @superkernel
// CHECK: arith.addi %{{.*}}, %c1
// CHECK-NEXT: aicore.notify mte3 id %
// CHECK: scf.for %[[ID:.*]] = %c1
// CHECK-NEXT: aicore.wait_event id %[[ID]]
// CHECK: scf.for %{{.*}} = %c9
// EARLY: aicore.kernel combined @a.early(%cores: index, %waits: index)
// EARLY: scf.for %{{.*}} = %waits
// EARLY: aicore.call @a.early(%{{.*}}, 0)
// EARLY: aicore.call @a.early(%{{.*}}, 1)
// EARLY: aicore.call @a.early(%{{.*}}, 9)
builtin.module attributes {model.target = "310p"} {
  aicore.kernel combined @a() {
  }
  func.func @main() {
    aicore.launch @a() blocks 8
    aicore.launch @a() blocks 8
    aicore.launch @a() blocks 8
    func.return
  }
}

// -----

// A call that waits inside keeps its cores.
// PLACED-LABEL: aicore.kernel combined @narrow.early
// PLACED: aicore.call @narrow.early(%{{.*}}, 1) blocks 2 from 2
builtin.module attributes {model.target = "310p"} {
  aicore.kernel combined @narrow() {
  }
  func.func @main() {
    aicore.launch @narrow() blocks 2
    aicore.launch @narrow() blocks 2
    aicore.launch @narrow() blocks 8
    func.return
  }
}

// -----

// Cores that have flags keep them.
// CHECK-LABEL: aicore.kernel vector @superkernel
// CHECK: aicore.set_cross_flag mte3 mode 0 id 14
aicore.kernel vector @a() {
}
func.func @main() {
  aicore.launch @a() blocks 8
  aicore.launch @a() blocks 8
  func.return
}
