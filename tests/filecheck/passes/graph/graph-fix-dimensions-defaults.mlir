// RUN: sfumato-opt %s -p 'graph-fix-dimensions{dims="seq=5","past=0"}' | filecheck %s
// RUN: sfumato-opt %s -p 'graph-fix-dimensions{dims="seq=5"}' | filecheck %s --check-prefix=OPEN
// RUN: PRINT_ERRORS -p 'graph-fix-dimensions{dims="seq=0"}' | filecheck %s --check-prefix=REFUSED

// A default that follows from the fixed dimensions is fixed too. One that is a number stays open.
// CHECK: model.fixed = {seq = 5 : i64, past = 0 : i64, total = 5 : i64}
// CHECK: !model.tensor<i32[5]> {model.name = "x", model.default = #model.shape<[0, 1]>}
// OPEN: model.defaults = {past = #model.shape<[0]>, total = #model.shape<[past + 5]>}
// REFUSED: dimension 'seq' must be a whole number from 1 up, not 0
builtin.module attributes {model.defaults = {past = #model.shape<[0]>, total = #model.shape<[past + seq]>}} {
  func.func @main(%x: !model.tensor<i32[total]> {model.default = #model.shape<[past, 1]>}) {
    func.return
  }
}
