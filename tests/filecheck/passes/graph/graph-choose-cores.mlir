// RUN: sfumato-opt %s --split-input-file -p graph-choose-cores | filecheck %s

// Little work takes a third of the cores.
// CHECK-LABEL: @small(
// CHECK-SAME: attributes {graph.working_cores = 8 : i64}
func.func @small(%x: !model.tensor<f32[4, 256]>) -> !model.tensor<f32[4, 256]> {
  %e = graph.fusion (%a = %x) {
    %r = graph.exp %a : f32[4, 256]
    graph.yield %r : !model.tensor<f32[4, 256]>
  }
  %y = graph.fusion (%a = %e) {
    %r = graph.sqrt %a : f32[4, 256]
    graph.yield %r : !model.tensor<f32[4, 256]>
  }
  func.return %y : !model.tensor<f32[4, 256]>
}

// -----

// Much work takes all of them.
// CHECK-LABEL: @large(
// CHECK-SAME: attributes {graph.working_cores = 24 : i64}
func.func @large(%x: !model.tensor<f32[4096, 4096]>) -> !model.tensor<f32[4096, 4096]> {
  %e = graph.fusion (%a = %x) {
    %r = graph.exp %a : f32[4096, 4096]
    graph.yield %r : !model.tensor<f32[4096, 4096]>
  }
  %y = graph.fusion (%a = %e) {
    %r = graph.sqrt %a : f32[4096, 4096]
    graph.yield %r : !model.tensor<f32[4096, 4096]>
  }
  func.return %y : !model.tensor<f32[4096, 4096]>
}

// -----

// With a named size, each launch decides.
// CHECK-LABEL: @named(
// CHECK-SAME: attributes {graph.working_cores = "auto"}
func.func @named(%x: !model.tensor<f32[n, 256]>) -> !model.tensor<f32[n, 256]> {
  %e = graph.fusion (%a = %x) {
    %r = graph.exp %a : f32[n, 256]
    graph.yield %r : !model.tensor<f32[n, 256]>
  }
  %y = graph.fusion (%a = %e) {
    %r = graph.sqrt %a : f32[n, 256]
    graph.yield %r : !model.tensor<f32[n, 256]>
  }
  func.return %y : !model.tensor<f32[n, 256]>
}

// -----

// A count that is there already must stay.
// CHECK-LABEL: @chosen(
// CHECK-SAME: attributes {graph.working_cores = 5 : i64}
func.func @chosen(%x: !model.tensor<f32[4, 256]>) -> !model.tensor<f32[4, 256]> attributes {graph.working_cores = 5} {
  %e = graph.fusion (%a = %x) {
    %r = graph.exp %a : f32[4, 256]
    graph.yield %r : !model.tensor<f32[4, 256]>
  }
  %y = graph.fusion (%a = %e) {
    %r = graph.sqrt %a : f32[4, 256]
    graph.yield %r : !model.tensor<f32[4, 256]>
  }
  func.return %y : !model.tensor<f32[4, 256]>
}

// -----

// It must not take away cores that the user asked for.
// CHECK-LABEL: @set_by_the_user(
// CHECK-NOT: working_cores
builtin.module attributes {model.cores = 12} {
func.func @set_by_the_user(%x: !model.tensor<f32[4, 256]>) -> !model.tensor<f32[4, 256]> {
  %e = graph.fusion (%a = %x) {
    %r = graph.exp %a : f32[4, 256]
    graph.yield %r : !model.tensor<f32[4, 256]>
  }
  %y = graph.fusion (%a = %e) {
    %r = graph.sqrt %a : f32[4, 256]
    graph.yield %r : !model.tensor<f32[4, 256]>
  }
  func.return %y : !model.tensor<f32[4, 256]>
}
}
